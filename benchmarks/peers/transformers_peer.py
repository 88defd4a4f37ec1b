"""Hugging Face's `generate` on a Marian model of our size: cached, and sorted by length."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, MarianConfig, MarianMTModel

from benchmarks.news import News
from benchmarks.workloads import BEAM, Job, Stage, seconds
from minigrad.data.tokenizers import BOS, EOS, PAD


def end_at(lengths: Tensor, prefixes: Tensor, scores: Tensor) -> Tensor:
    """Make each row end after its length, and no sooner. A prefix starts with BOS."""
    scores[:, EOS] = torch.where(prefixes.shape[1] > lengths, 1e4, -1e9)
    return scores


def measure(job: Job) -> Stage:
    load, news = job.text, News(job)
    lines, tokenizer = news.to_translate(), news.tokenizer()
    ids = {"pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": BOS}
    sizes = {"layers": load.layers, "attention_heads": load.heads, "ffn_dim": load.hidden_width}
    config = MarianConfig(
        vocab_size=load.vocabulary_size,
        d_model=load.width,
        activation_function="relu",
        forced_eos_token_id=None,
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()},
        **ids,
    )
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for every new length
    model = MarianMTModel(config).eval()
    model.to(job.device, torch.bfloat16 if job.bfloat16 else torch.float32)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def translate(batch_size: int) -> list[tuple[str, int]]:
        """Each output and its length, longest first."""
        sources, outputs = sorted(tokenizer.encode(lines), key=len, reverse=True), []
        for start in range(0, len(sources), batch_size):
            batch = [torch.tensor([*ids, EOS]) for ids in sources[start : start + batch_size]]
            padded = pad_sequence(batch, True, PAD).to(job.device)
            lengths = (padded != PAD).sum(1).repeat_interleave(BEAM)
            settings = {"num_beams": BEAM, "max_new_tokens": padded.shape[1] + 1, **ids}
            found = model.generate(
                padded,
                GenerationConfig(early_stopping=True, use_cache=True, **settings),
                LogitsProcessorList([partial(end_at, lengths)]),
                attention_mask=padded != PAD,
            )
            rows = [row[1 : row.index(EOS)] for row in found.tolist()]
            outputs += [(tokenizer.decode(row), len(row)) for row in rows]
        return outputs

    batch_sizes = (8, 16) if job.toy else (128, 256, 512, 1024)
    yield news.check_output_length(sum(length for _, length in translate(batch_sizes[-2])))
    times = {size: seconds(partial(translate, size)) for size in batch_sizes}
    best = min(times, key=times.__getitem__)
    median = seconds(partial(translate, best), passes=3)
    yield {"items_per_s": round(len(lines) / median, 1), "batch_size": best}
