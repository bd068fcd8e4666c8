"""Two recognisers of the Hugging Face Hub, through SpeechBrain's wrappers."""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from speechbrain.decoders.seq2seq import S2SWhisperGreedySearcher

from mixmax_sb.errors import need
from mixmax_sb.evaluation import word_errors

RATE = 16000
WHISPER_SAMPLES = 30 * RATE
_PAUSE = RATE // 5  # samples: longer than the closure of a stop consonant


def windows(wav: torch.Tensor, longest: int) -> list[torch.Tensor]:
    """Cut ``[1, time]`` into parts of at most ``longest``, each where its last third is softest."""
    parts: list[torch.Tensor] = []
    first, step = 2 * longest // 3, _PAUSE // 10
    while wav.shape[1] > longest:
        power = wav[0, first:longest].square().unfold(0, _PAUSE, step).sum(1)
        cut = first + int(power.argmin()) * step + _PAUSE // 2
        parts, wav = [*parts, wav[:, :cut]], wav[:, cut:]
    return [*parts, wav]


class Recogniser(torch.nn.Module):
    """Turns one ``[1, time]`` waveform at 16 kHz into text.

    A subclass sets ``host``, and implements ``forward(wav) -> str`` so that it calls the host.

    Arguments
    ---------
    source : str
        A Hub id or a folder.
    """

    host: Any
    """SpeechBrain's wrapper, which takes the waveform."""

    def __init__(self, source: str) -> None:
        super().__init__()
        need("transformers", "asr")
        self.source = self.folder = source
        if not Path(source).is_dir():
            patterns = ["*.json", "*.txt", "model.safetensors"]
            self.folder = snapshot_download(source, allow_patterns=patterns)

    def words(self, text: str) -> list[str]:
        """Split its text, or a reference, into the words that are compared."""
        return word_errors.words(text)


class Wav2Vec2Recogniser(Recogniser):
    """A wav2vec2 model with its CTC head, decoded greedily.

    Example
    -------
    >>> Wav2Vec2Recogniser("facebook/wav2vec2-base-960h")(wav)  # doctest: +SKIP
    """

    def __init__(self, source: str) -> None:
        super().__init__(source)
        from speechbrain.integrations.huggingface.wav2vec2 import Wav2Vec2
        from transformers import AutoModelForCTC, AutoTokenizer

        self.host = Wav2Vec2(self.folder, self.folder, freeze=True)
        self.head = AutoModelForCTC.from_pretrained(self.folder).lm_head  # The wrapper drops it.
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder)

    def forward(self, wav: torch.Tensor) -> str:
        return str(self.tokenizer.decode(self.head(self.host(wav))[0].argmax(-1)))


class WhisperRecogniser(Recogniser):
    """Whisper, set to English and decoded greedily, 30 s at a time.

    Example
    -------
    >>> WhisperRecogniser("openai/whisper-tiny")(wav)  # doctest: +SKIP
    """

    _TOKENS_PER_SECOND = 8  # twice those of quick speech: it ends a loop of repeated words

    def __init__(self, source: str) -> None:
        super().__init__(source)
        from speechbrain.integrations.huggingface.whisper import Whisper

        self.host = Whisper(self.folder, self.folder, freeze=True, language="en")
        self.search = S2SWhisperGreedySearcher(self.host, min_decode_ratio=0, max_decode_ratio=1)

    def words(self, text: str) -> list[str]:
        """Use Whisper's own normaliser, which makes one form of numbers and spellings."""
        return str(self.host.tokenizer.normalize(text.replace("\u2019", "'"))).split()

    def forward(self, wav: torch.Tensor) -> str:
        return " ".join(self._window(part).strip() for part in windows(wav, WHISPER_SAMPLES))

    def _window(self, wav: torch.Tensor) -> str:
        states = self.host.forward_encoder(self.host._get_mel(wav))
        tokens = self._TOKENS_PER_SECOND * (1 + wav.shape[1] / RATE)
        self.search.max_decode_ratio = tokens / states.shape[1]
        # Under autocast the search would cast the weights anew for each token.
        with torch.autocast(wav.device.type, enabled=False):
            best = self.search(states.float(), wav.new_ones(1))[0][0]
        return str(self.host.tokenizer.decode(best, skip_special_tokens=True))
