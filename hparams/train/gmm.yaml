# Train the default system on clean speech alone.
#     mixmax-sb train gmm --speech=FOLDER

seed: 1234
data_folder: null  # clean speech, or the {data_root} of manifests
speech: !ref <data_folder>  # a folder, a SpeechBrain manifest, or a list of them
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
valid_share: 0.05  # of the speakers
output_folder: results/gmm
workers: 0  # processes that read audio beside the training
ckpt_interval_minutes: 5.0

system: gmm  # a file, or the name of one in systems/
settings: {}  # changes to it; an option or a line such as components: 32 joins them

# EM
em_epochs: 10
variance_floor: 0.01

# Refinement through the estimator, on noise made by formula and babble made from the speech.
gradient_epochs: 12  # 0 leaves it out
steps_per_epoch: 99
batch_size: 8
learning_rate: 0.03
max_grad_norm: 1.0
snr_weight: 0.055
envelope_weight: 0.5

# Made with the system's stft. Any module of (gains, powers) will do.
loss: !name:mixmax_sb.training.loss.EnhancementLoss
    snr_weight: !ref <snr_weight>
    envelope_weight: !ref <envelope_weight>

# A parameter goes to the first that selects it. Muon trains a network's matrices in fewer steps.
optimizers:
    muon:
        select: !name:mixmax_sb.training.gradient_phase.is_matrix
        opt_class: !name:torch.optim.Muon
            lr: !ref <learning_rate>
            weight_decay: 0.03
            adjust_lr_fn: match_rms_adamw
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

# Made with the system's stft and the segments of speech and of noise.
mixer: !name:mixmax_sb.training.mixtures.Mixer
    frames: 256
    noises: {steady: 2.0, restless: 1.5, tonal: 0.6, events: 0.5, babble: 2.5}  # weights
    snr: [-3, 20]  # dB
    high_snr: [18, 34]
    level: [-50, -10]  # dB of full scale
    chances:
        clean: 0.04
        high_snr: 0.1
        noise_only: 0.025
        room: 0.15
        band_limited: 0.22
        clipped: 0.03
        digital_silence: 0.05
