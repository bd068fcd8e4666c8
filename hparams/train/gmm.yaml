# Train the GMM system on clean speech alone.
#     mixmax-sb train gmm --speech=FOLDER

seed: 1234
data_folder: null  # clean speech, or the {data_root} of manifests
speech: !ref <data_folder>  # a folder, a SpeechBrain manifest, or a list of them
noise: ""  # recordings of noise for the refinement, likewise; it needs none
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
valid_share: 0.05  # of the speakers
output_folder: results/gmm
workers: 0  # processes that read audio beside the training
cuda_graphs: false  # On one GPU, record each kind of step once and replay it.
ckpt_interval_minutes: 5.0

system: gmm  # a file, or the name of one in systems/
settings: {}  # changes to it; an option or a line such as components: 32 joins them
start_from: ""  # a model of that system to go on from, such as gmm; em_epochs may then be 0

# EM
em_epochs: 10
variance_floor: 0.01

# Refinement through the estimator, on noise made by formula, babble made from the speech, and any
# recorded noise.
gradient_epochs: 12  # 0 leaves it out
steps_per_epoch: 300
batch_size: 8
learning_rate: 0.02
max_grad_norm: 1.0
snr_weight: 0.25
envelope_weight: 2.5
disturbance_weight: 7.0
spectral_weight: 0.35

# Made with the system's stft. Any module of (enhanced, clean, noisy, rate) will do.
loss: !name:mixmax_sb.training.loss.EnhancementLoss
    snr_weight: !ref <snr_weight>
    envelope_weight: !ref <envelope_weight>
    disturbance_weight: !ref <disturbance_weight>
    spectral_weight: !ref <spectral_weight>
    knee: 12

# A parameter goes to the first that selects it. Muon trains a network's matrices in fewer steps.
optimizers:
    muon:
        select: !name:mixmax_sb.training.gradient_phase.is_matrix
        opt_class: !name:mixmax_sb.training.muon.Muon
            lr: !ref <learning_rate>
            weight_decay: 0.03
    adam:
        opt_class: !name:torch.optim.Adam
            lr: !ref <learning_rate>
            betas: [0.9, 0.98]

# Made for each optimiser, and stepped with it.
scheduler: !name:torch.optim.lr_scheduler.LambdaLR
    lr_lambda: !name:mixmax_sb.training.schedule.trapezoid
        steps: !ref <gradient_epochs> * <steps_per_epoch>
        warm_up_steps: 50
        decay_share: 0.6

causal_share: 0.33  # of the batches, which train the corrections for streams
estimator_shares: {}  # of the batches that go through other estimators than the system's

# Made with the system's stft and the segments of speech, noise and rooms. neural.yaml explains it.
mixer: !name:mixmax_sb.training.mixing.mixer.Mixer
    frames: 200
    voices: {adult: 0.95, child: 0.03, singer: 0.02}
    noises: {steady: 2.2, restless: 1.3, machine: 0.15, tonal: 0.4, events: 0.2, babble: 2.5, recorded: 7.0}
    snr: [-3, 22]
    high_snr: [20, 37]
    level: [-50, -10]
    room_tone: [-62, -44]
    gate: [3, 0.03]
    chances:
        clean: 0.06
        clean_rumble: 0.5
        high_snr: 0.2
        noise_only: 0.025
        second_noise: 0.5
        steady_bed: 0.5
        rumble: 0.35
        noise_changes: 0.05
        noise_gap: 0.03
        cut: 0.03
        band_limited: 0.12
        squelch: 0.12
        clipped: 0.02
        level_step: 0.09
        digital_silence: 0.04
        short: 0.06
        half_rate: 0.1
