# Score systems on noisy speech.
#     mixmax-sb evaluate --clean=FOLDER --noisy=FOLDER
#     mixmax-sb evaluate --noisy=FOLDER
#     mixmax-sb evaluate --clean=FOLDER "--noises=[white, babble.wav]" "--snrs=[0, 5, 10]"

seed: 1234
data_folder: null  # clean speech, or the {data_root} of manifests
clean: !ref <data_folder>  # a folder or a manifest; one with noisy_wav needs nothing more
noisy: ""  # a folder or a manifest with the same names; it may also come alone
noises: ""  # or a list to mix in: files, folders of files, and white
snrs: [0, 5, 10, 15]  # dB, as Aurora-2 measures them
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
sample_rate: null  # to resample to; null is each clean file's own

systems: [neural]  # models, or folders of another tool's outputs; or name: {model: ..., variant: ..., any other setting}
settings: {}  # changes to them all; an option or a line such as estimator: pla joins them
noise_clip: false  # give the systems the noise alone

# Against clean speech: pesq, stoi, si_sdr, segsnr, lsd, wsnr. Without it: distill_mos, and dnsmos or
# its sig, bak and ovrl. Or all. By default the first kind, or with no clean speech the second.
measures: []
save_audio: false
workers: null  # null is one a core
output_folder: results/evaluate
overwrite: false  # replace a finished run's results
