# Figures 1 and 2 of Yeminy, Gannot and Keller, and their study of correlated bins.
#     mixmax-sb reproduce yeminy --data_folder=TIMIT --noisex=FOLDER

seed: 1234
data_folder: null  # TIMIT's folder
timit: !ref <data_folder>
noisex: !PLACEHOLDER  # a folder of NOISEX-92 noises; the figures show the first named factory
output_folder: results/reproduce_yeminy
overwrite: false  # replace a finished run's results
workers: null  # null is one a core

experiment: !name:mixmax_sb.recipes.papers.yeminy.run
training: yeminy  # in train/
training_set: !name:mixmax_sb.corpora.timit.read_timit {split: train, sentences: 25, seed: !ref <seed>}
test_set: !name:mixmax_sb.corpora.timit.read_timit {split: test, sentences: 25, seed: !ref <seed>}
snrs: [-5, 0, 5, 10, 15]
measures: [lsd, wsnr]
