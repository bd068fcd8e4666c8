# Measure word error rates with and without the front end.
#     mixmax-sb asr --speech=FOLDER --transcripts=FILE "--noises=[white, FOLDER]"

seed: 1234
data_folder: null  # clean speech, or the {data_root} of manifests
speech: !ref <data_folder>  # a folder or a manifest of clean speech
transcripts: ""  # lines of an ID, a tab and the words; or a CSV with ID and wrd; by default the manifest's
data_root: !ref <data_folder>  # null is the manifest's own folder
noises: [white]  # to mix in: files, folders of files, and white
snrs: [0, 5, 10]  # dB, as Aurora-2 measures them

systems: [gmm, neural]  # models; or name: {model: ..., variant: ..., any other setting}
settings: {}  # changes to them all; an option or a line such as estimator: pla joins them
front_end: {}  # arguments of FrontEnd, such as {max_attenuation: 9}

recognisers: [wav2vec2, whisper]
known:
    wav2vec2: !name:mixmax_sb.evaluation.recognisers.Wav2Vec2Recogniser
        source: facebook/wav2vec2-base-960h
    whisper: !name:mixmax_sb.evaluation.recognisers.WhisperRecogniser
        source: openai/whisper-tiny

workers: null  # null is one a core
output_folder: results/asr
overwrite: false  # replace a finished run's results; transcripts already made are reused
