# Score systems on the whole TIMIT test set, at 8 kHz.
#     mixmax-sb evaluate timit --data_folder=TIMIT --systems=results/du_huo/model

seed: 1234
data_folder: null  # TIMIT's folder, or the {data_root} of manifests
clean: !ref <data_folder>  # or SpeechBrain's test manifest
noisy: ""
noises: [white]  # to mix in: files, folders of files, and white
snrs: [0, 5, 10, 15]  # dB, as Aurora-2 measures them
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.timit.read_timit
    split: test
    seed: !ref <seed>
sample_rate: 8000

systems: [neural]  # models, or folders of another tool's outputs; or name: {model: ..., variant: ..., any other setting}
settings: {}  # changes to them all; an option or a line such as estimator: pla joins them
noise_clip: false  # give the systems the noise alone

# Against clean speech: pesq, stoi, si_sdr, segsnr, lsd, wsnr. Without it: distill_mos, and dnsmos or
# its sig, bak and ovrl. Or all. By default the first kind, or with no clean speech the second.
measures: []
save_audio: false
workers: null  # null is one a core
output_folder: results/evaluate_timit
overwrite: false  # replace a finished run's results
