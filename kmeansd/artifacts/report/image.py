"""The summaries of `vq` and `palette` results, whether fitted or predicted."""

from kmeansd.artifacts.formatting import format_count, format_number, format_percent
from kmeansd.artifacts.report.summary import Column, Metric, Summary, SummaryTable
from kmeansd.schemas.kinds.images import ImageResult, PaletteResult, VqResult


def summarize_vq(result: VqResult) -> Summary:
    """Summarize the compression ratio and the quality of `result`."""
    patch_height, patch_width = result.patch
    sentences = [
        f"Each of the image's patches of {patch_height} by {patch_width} pixels "
        f"({result.patches:,} in all) is replaced with the nearest in a codebook of {result.k:,}.",
        _describe_quality(result.psnr),
    ]
    if result.ratio > 1:
        headline = f"Compressed to {format_percent(1 / result.ratio)} of its raw size"
    else:
        headline = "No space is saved"
        sentences.append("The codebook outweighs the saving. Try a smaller k.")
    raw_size = f"against {result.raw_bytes:,} for the raw pixels"
    metrics = [
        Metric("Compression", f"{format_number(result.ratio)} : 1", "codebook included"),
        Metric("Encoded bytes", f"{result.encoded_bytes:,}", raw_size),
    ]
    return Summary(headline, sentences, metrics + _build_quality_metrics(result))


def summarize_palette(result: PaletteResult) -> Summary:
    """Summarize the colors and the quality of `result`."""
    if not (colors := result.colors):
        sentences = ["Every pixel is fully transparent.", _describe_quality(result.psnr)]
        return Summary("The image has no visible color", sentences, _build_quality_metrics(result))
    coverage = format_percent(colors[0].share)
    sentences = [
        f"The most frequent, {colors[0].hex}, covers {coverage} of the image.",
        _describe_quality(result.psnr),
    ]
    columns = [
        Column("Color", lambda i: colors[i].hex, is_number=False, is_color=True),
        Column("Red, green, blue", lambda i: ", ".join(map(str, colors[i].rgb))),
        Column("Share", lambda i: format_percent(colors[i].share)),
    ]
    headline = f"The image in {format_count(len(colors), 'color')}"
    table = SummaryTable("Colors", len(colors), columns)
    return Summary(headline, sentences, _build_quality_metrics(result), [table])


def _describe_quality(psnr: float | None) -> str:
    if psnr is None:
        return "Nothing is lost: the result equals the original."
    # The conventional PSNR thresholds for photographs.
    loss = "hard to see" if psnr >= 40 else "slight" if psnr >= 30 else "clearly visible"
    return f"At a PSNR of {psnr:.1f} dB, the loss of detail should be {loss}."


def _build_quality_metrics(result: ImageResult) -> list[Metric]:
    psnr = "exact" if result.psnr is None else f"{result.psnr:.1f} dB"
    scale = f"on a scale where white is {2**result.depth - 1:,}"
    return [
        Metric("PSNR", psnr, "higher is better"),
        Metric("Mean squared error", format_number(result.mse), scale),
    ]
