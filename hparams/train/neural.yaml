# Train the neural system on speech and noise, mixed on the fly.
#     mixmax-sb train neural --speech=FOLDER --noise=FOLDER
#     mixmax-sb train neural --clean=FOLDER --noisy=FOLDER
# --compile fuses the formulas and the loss; on a CPU it needs a C++ compiler.

seed: 1234
data_folder: null  # clean speech, or the {data_root} of manifests
speech: !ref <data_folder>  # a folder, a SpeechBrain manifest, or a list of them
noise: !PLACEHOLDER  # likewise
clean: ""  # in place of speech: a folder or a manifest; one with noisy_wav needs nothing more
noisy: ""  # the same names as in clean, with noise. With these two, noise is optional
rooms: null  # impulse responses, likewise; other rooms are made by formula
data_root: !ref <data_folder>  # null is the manifest's own folder
corpus: !name:mixmax_sb.corpora.recordings.read_recordings
valid_share: 0.05  # of the speakers, and of the noise recordings
output_folder: results/neural
workers: 0  # processes that mix examples beside the training
cuda_graphs: false  # On one GPU, record each kind of step once and replay it.
ckpt_interval_minutes: 5.0

system: neural  # a file, or the name of one in systems/
settings: {}  # changes to it; an option or a line such as units: 256 joins them
start_from: ""  # a model of that system to fine-tune, such as neural; by default random weights

gradient_epochs: 120
steps_per_epoch: 400
batch_size: 16
learning_rate: 0.004
soap_refresh: 30  # steps; on a GPU the search for its axes is the slow part
decay_share: 0.35  # of the steps, over which the learning rate falls to zero
max_grad_norm: 5.0
snr_weight: 0.1
envelope_weight: 4.5
disturbance_weight: 1.5
spectral_weight: 1.0

# Made with the system's stft. Any module of (enhanced, clean, noisy, rate) will do.
loss: !name:mixmax_sb.training.loss.EnhancementLoss
    snr_weight: !ref <snr_weight>
    envelope_weight: !ref <envelope_weight>
    disturbance_weight: !ref <disturbance_weight>
    spectral_weight: !ref <spectral_weight>

# A parameter goes to the first that selects it. SOAP trains a network's matrices in fewer steps.
optimizers:
    soap:
        select: !name:mixmax_sb.training.gradient_phase.is_matrix
        opt_class: !name:mixmax_sb.training.soap.Soap
            lr: !ref <learning_rate>
            weight_decay: 0.05
            refresh: !ref <soap_refresh>
    adam:
        opt_class: !name:torch.optim.Adam
            lr: !ref <learning_rate>
            betas: [0.9, 0.98]

# Made for each optimiser, and stepped with it.
scheduler: !name:torch.optim.lr_scheduler.LambdaLR
    lr_lambda: !name:mixmax_sb.training.schedule.trapezoid
        steps: !ref <gradient_epochs> * <steps_per_epoch>
        warm_up_steps: 50
        decay_share: !ref <decay_share>

# One set of weights serves whole recordings and streams, and all four estimators.
causal_share: 0.3  # of the batches
estimator_shares: {multidim: 0.07, vts: 0.04, pla: 0.01}  # The system's own has the rest.

# Where there are pairs, it is made with the system's stft, the pairs and, given noise, the mixer.
pair_mixer: !name:mixmax_sb.training.pairs.PairMixer
    frames: 200
    mixed_share: 0.5  # of the examples, which the mixer makes if there is noise
    full_band_share: 0.07  # of the batches, if there is none

# Made with the system's stft and the segments of speech, noise and rooms.
mixer: !name:mixmax_sb.training.mixing.mixer.Mixer
    frames: 200
    cache_gigabytes: 3
    # The weights of the kinds in mixing/voices.py and mixing/noises.py.
    voices: {adult: 0.88, child: 0.05, singer: 0.07}
    noises:
        {steady: 1.6, restless: 0.9, machine: 0.6, tonal: 0.7, events: 0.8, babble: 2.2, recorded: 6.5, taps: 1.2}
    snr: [-4, 22]  # dB
    high_snr: [20, 37]
    level: [-50, -10]  # dB of full scale
    room_tone: [-60, -42]  # dB: a faint noise that the target keeps
    gate: [2, 0.1]  # for the speech's own hiss: the factor on what is subtracted, and the least gain
    chances:
        clean: 0.11
        clean_rumble: 0.5  # of those: too low to hear, so the recording passes untouched
        high_snr: 0.16
        noise_only: 0.03
        second_noise: 0.4
        steady_bed: 0.4  # a softer, steady noise under the others
        rumble: 0.25
        noise_changes: 0.06  # to another, louder or softer
        noise_gap: 0.08  # as where two recordings of it are joined
        cut: 0.06  # between a clean and a noisy passage
        band_limited: 0.1
        squelch: 0.12  # gated gaps with a faint hiss, as on a radio
        clipped: 0.02
        codec: 0.02  # Vorbis at a low bit rate
        level_step: 0.16  # of speech and noise together
        digital_silence: 0.04
        short: 0.06  # a word or two
        offset: 0.05
        mouth_sounds: 0.4  # the talker's lips and breath at the end of a pause, which the target keeps
        # Of the batches:
        half_rate: 0.07
        full_band: 0.1  # at three times the rate, from recordings of at least twice the rate
