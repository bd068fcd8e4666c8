# Train the default system on clean speech alone.
#     mixmax-sb train gmm --speech=FOLDER

seed: 1234
speech: "speech"
                      # a folder, a SpeechBrain manifest, or a list of them
data_root: null  # for a manifest's {data_root}; null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
valid_share: 0.05  # of the speakers
output_folder: "gmm"
workers: 0  # processes that read audio beside the training
ckpt_interval_minutes: 5.0

system: gmm  # a file, or the name of one in systems/
settings:     # changes to it; an option such as --components=32 lands here

# EM
    "frame_length": 128
    "components": 2
em_epochs: 1
variance_floor: 0.01

# Refinement through the estimator, on noise made by formula and babble made from the speech.
gradient_epochs: 1   # 0 leaves it out
steps_per_epoch: 2
batch_size: 1
learning_rate: 0.03
max_grad_norm: 1.0
snr_weight: 0.055
envelope_weight: 0.5
