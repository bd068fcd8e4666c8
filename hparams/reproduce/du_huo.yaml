# Tables 1 to 4 of Du and Huo.
#     mixmax-sb reproduce du_huo --data_folder=TIMIT --noizeus=FOLDER

seed: 1234
data_folder: null  # TIMIT's folder
timit: !ref <data_folder>
noizeus: !PLACEHOLDER  # a folder with clean/ and noisy/{babble,restaurant,street}_0dB/
output_folder: results/reproduce_du_huo
overwrite: false  # replace a finished run's results
workers: null  # null is one a core

experiment: !name:mixmax_sb.recipes.papers.du_huo.run
training: du_huo  # in train/
training_set: !name:mixmax_sb.corpora.timit.read_timit {split: train, speakers: 40, seed: !ref <seed>}
test_set: !name:mixmax_sb.corpora.timit.read_timit {split: test, seed: !ref <seed>}
snrs: [20, 15, 10, 5, 0, -5, -10]
measures: [segsnr, lsd]
check_snrs: [5, 0, -5, -10]  # for the checks in white noise, which are not in the paper
check_frames: 6  # that give the first noise estimate there, in place of the paper's 10

# The paper's figures in dB, by input SNR.
published:
    segsnr:
        white:
            noisy: {20: 10.19, 15: 5.60, 10: 1.12, 5: -3.26, 0: -7.41, -5: -11.20, -10: -14.54}
            NO_MAX: {20: 12.03, 15: 8.53, 10: 4.87, 5: 1.86, 0: -0.75, -5: -3.32, -10: -5.28}
            NO_PLA: {5: 2.12, 0: -0.51, -5: -2.95, -10: -5.15}
            MAX_PLA: {5: 3.04, 0: 0.86, -5: -1.11, -10: -2.31}
        babble:
            noisy: {20: 10.66, 15: 6.07, 10: 1.60, 5: -2.76, 0: -6.90, -5: -10.75, -10: -14.16}
            NO_MAX: {20: 11.14, 15: 6.68, 10: 2.83, 5: -0.03, 0: -2.80, -5: -4.73, -10: -6.86}
            NO_PLA: {5: -0.02, 0: -2.47, -5: -4.40, -10: -6.37}
            MAX_PLA: {5: 1.22, 0: -1.19, -5: -3.35, -10: -5.37}
        restaurant:
            noisy: {20: 11.29, 15: 6.58, 10: 2.04, 5: -2.39, 0: -6.60, -5: -10.58, -10: -14.17}
            NO_MAX: {20: 11.28, 15: 7.10, 10: 2.99, 5: -0.81, 0: -4.61, -5: -8.17, -10: -11.64}
            NO_PLA: {5: -0.68, 0: -4.40, -5: -8.02, -10: -11.40}
            MAX_PLA: {5: 0.52, 0: -2.68, -5: -5.14, -10: -7.37}
        street:
            noisy: {20: 10.27, 15: 5.65, 10: 1.16, 5: -3.23, 0: -7.39, -5: -11.19, -10: -14.53}
            NO_MAX: {20: 10.78, 15: 6.30, 10: 2.59, 5: -0.53, 0: -3.65, -5: -6.52, -10: -9.29}
            NO_PLA: {5: -0.40, 0: -3.41, -5: -6.23, -10: -8.94}
            MAX_PLA: {5: 1.77, 0: -0.17, -5: -2.07, -10: -3.62}
    lsd:
        white:
            noisy: {20: 4.79, 15: 7.86, 10: 11.41, 5: 15.31, 0: 19.48, -5: 23.85, -10: 28.37}
            NO_MAX: {20: 2.53, 15: 3.48, 10: 4.37, 5: 5.53, 0: 6.60, -5: 8.03, -10: 9.39}
            NO_PLA: {5: 5.42, 0: 6.50, -5: 7.79, -10: 9.35}
            MAX_PLA: {5: 5.67, 0: 6.40, -5: 7.52, -10: 8.25}
        babble:
            noisy: {20: 3.02, 15: 4.57, 10: 6.62, 5: 9.25, 0: 12.43, -5: 16.12, -10: 20.17}
            NO_MAX: {20: 1.96, 15: 2.89, 10: 4.08, 5: 5.42, 0: 7.35, -5: 9.46, -10: 12.21}
            NO_PLA: {5: 5.36, 0: 7.27, -5: 9.26, -10: 11.68}
            MAX_PLA: {5: 5.15, 0: 6.79, -5: 8.99, -10: 11.41}
        restaurant:
            noisy: {20: 2.67, 15: 4.57, 10: 7.31, 5: 10.65, 0: 14.46, -5: 18.59, -10: 22.96}
            NO_MAX: {20: 2.07, 15: 3.19, 10: 4.58, 5: 6.22, 0: 8.26, -5: 10.34, -10: 13.40}
            NO_PLA: {5: 5.98, 0: 7.92, -5: 9.98, -10: 12.86}
            MAX_PLA: {5: 5.58, 0: 7.20, -5: 8.73, -10: 10.83}
        street:
            noisy: {20: 3.29, 15: 5.44, 10: 8.38, 5: 11.93, 0: 15.87, -5: 20.13, -10: 24.61}
            NO_MAX: {20: 2.34, 15: 3.46, 10: 4.71, 5: 6.12, 0: 7.53, -5: 9.25, -10: 11.50}
            NO_PLA: {5: 5.97, 0: 7.36, -5: 8.93, -10: 10.95}
            MAX_PLA: {5: 5.41, 0: 6.60, -5: 7.91, -10: 8.89}
