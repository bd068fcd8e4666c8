# The systems of both papers, taken literally. As it stands this is Du and Huo's NO_MAX;
# the files in variants/ hold the settings of the others.

# Free to change when loading.
estimator: max  # max, pla, vts or multidim
slopes: null  # for pla; null is PLA(3)
best_only: false  # only the most probable component
noise_frames: 10  # at the start of the recording, unless a noise clip is given
noise_iterations: 0  # of EM over the whole recording
noise_estimator: max  # for those iterations
floor: null  # the least gain from each frequency up, such as [[0, 0.35], [1150, 0.18]]
max_attenuation: .inf  # dB

# Fixed by training.
sample_rate: 8000
frame_length: 256
window: hamming
components: 32
subbands: 1

stft: !new:mixmax_sb.stages.Stft
    sample_rate: !ref <sample_rate>
    frame_length: !ref <frame_length>
    window: !ref <window>

gmm: !new:mixmax_sb.stages.SpeechGmm
    stft: !ref <stft>
    components: !ref <components>
    subbands: !ref <subbands>

adaptation: !new:mixmax_sb.stages.LeadingNoise
    frames: !ref <noise_frames>

inference: !new:mixmax_sb.stages.MixtureInference
    gmm: !ref <gmm>
    estimator: !ref <estimator>
    slopes: !ref <slopes>
    best_only: !ref <best_only>
    noise_iterations: !ref <noise_iterations>
    noise_estimator: !ref <noise_estimator>

gain: !new:mixmax_sb.stages.MmseGain
    stft: !ref <stft>
    floor: !ref <floor>

enhancer: !new:mixmax_sb.enhancer.Enhancer
    stft: !ref <stft>
    adaptation: !ref <adaptation>
    inference: !ref <inference>
    gain: !ref <gain>
    max_attenuation: !ref <max_attenuation>

modules:
    enhancer: !ref <enhancer>

pretrainer: !new:speechbrain.utils.parameter_transfer.Pretrainer
    loadables:
        model: !ref <enhancer>
    custom_hooks:
        model: !name:mixmax_sb.checkpoint.load_model
