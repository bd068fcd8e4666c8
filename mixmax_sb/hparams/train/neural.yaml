# Train the neural system on speech and noise, mixed on the fly.
#     mixmax-sb train neural --speech=FOLDER --noise=FOLDER
# --compile fuses the formulas and the loss; on a CPU it needs a C++ compiler.

seed: 1234
speech: !PLACEHOLDER  # a folder, a SpeechBrain manifest, or a list of them
noise: !PLACEHOLDER  # likewise
data_root: null  # for a manifest's {data_root}; null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
valid_share: 0.05  # of the speakers, and of the noise recordings
output_folder: results/neural
workers: 0  # processes that mix examples beside the training
ckpt_interval_minutes: 5.0

system: neural  # a file, or the name of one in systems/
settings: {}  # changes to it; an option such as --units=256 lands here
start_from: ""  # a model of that system to fine-tune, such as neural; by default random weights

gradient_epochs: 50
steps_per_epoch: 300
batch_size: 16
learning_rate: 0.003
max_grad_norm: 1.0
snr_weight: 0.1
envelope_weight: 3.0
