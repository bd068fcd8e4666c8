# Time the models beside other denoisers. Run it on an idle machine.
#     mixmax-sb benchmark --audio=FOLDER

data_folder: null  # noisy speech
audio: !ref <data_folder>  # noisy speech: a folder or a manifest
speech: ""  # clean speech for the GMM of the papers' systems; by default the audio itself
rounds: 7  # each figure is the median of these
# The section "device" times the torch path. It is added when --device is not the CPU.
sections: [peers, estimators, signals, streaming, growth, cores, long_file, em, start_up, asr_step]
long_seconds: 3600  # of the file in long_file, a section that needs the ffmpeg program
output_folder: results/benchmark
overwrite: false  # replace a finished run's results
