# Train the GMM of Yeminy, Gannot and Keller on TIMIT.
#     mixmax-sb train yeminy --data_folder=TIMIT

seed: 1234
data_folder: null  # TIMIT's folder, or the {data_root} of manifests
speech: !ref <data_folder>  # or SpeechBrain's training manifest
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.timit.read_timit
    split: train
    sentences: 25  # of each sex
    seed: !ref <seed>
valid_share: 0.0  # All train, as in the paper, so the validation figure is of the same speech.
output_folder: results/yeminy
workers: 0  # processes that read audio beside the training
ckpt_interval_minutes: 5.0

system: papers  # a file, or the name of one in systems/
settings: {window: hann, components: 40, subbands: 3}  # changes to it

em_epochs: 20
variance_floor: 0.01
