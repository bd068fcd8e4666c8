# Score systems on the whole TIMIT test set, at 8 kHz.
#     mixmax-sb evaluate timit --clean=TIMIT --systems=results/du_huo/model

seed: 1234
clean: !PLACEHOLDER  # TIMIT's folder, or SpeechBrain's test manifest
noisy: ""
noises: [white]  # to mix in: files, folders of files, and white
snrs: [0, 5, 10, 15]  # dB, as Aurora-2 measures them
data_root: null  # for a manifest's {data_root}; null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.timit.read_timit
    split: test
    seed: !ref <seed>
sample_rate: 8000

systems: [gmm]  # models; or name: {model: ..., variant: ..., any other setting}
settings: {}  # changes to them all; an option such as --estimator=pla lands here
noise_clip: false  # give the systems the noise alone

measures: [pesq, stoi, si_sdr, segsnr, lsd, wsnr]
save_audio: false
workers: null  # null is one a core
output_folder: results/evaluate_timit
overwrite: false  # replace a finished run's results
