"""Bringing a corpus into the form of the text that a model was trained on."""

from itertools import islice

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import SIDES
from fairseq_syntax.inference.start import Start
from fairseq_syntax.recipes.schema import Recipe
from fairseq_syntax.recipes.sections import Language, ParallelText, TestSet
from fairseq_syntax.study.stages.corpus import read_pairs, read_test_set
from fairseq_syntax.text.languages import SAMPLE_LINES, WITHOUT_SPACES, base_language, chinese_variant
from fairseq_syntax.text.tokenization import form_of


def in_form_of(start: Start, written: Recipe) -> Recipe:
    """Tokenised files are detokenised for a model of raw text, and Moses splits raw ones for the others."""
    recipe = written.model_copy(deep=True)
    assert recipe.corpus
    if recipe.corpus.data_bin:
        return written
    groups: list[ParallelText | TestSet] = [*recipe.corpus.train, *recipe.corpus.held_out_files.values()]
    samples = [_sample(files, recipe.langs) for files in groups]
    open_groups = [files for files in groups if files.detokenize is None]
    for side, texts in zip(SIDES, zip(*samples, strict=True), strict=True):
        language: Language = getattr(recipe, side)
        forms = [form_of(lines, language.lang) for lines in texts]
        if language.segmenter == "spaces" and "raw" in forms:
            if base_language(language.lang) in WITHOUT_SPACES:
                raise InputError(
                    f"the model takes a segmented {side}, and this one is raw. Segment it as the model's "
                    f"text was or, for Chinese, set {side}.segmenter: jieba"
                )
            language.segmenter = "moses"
        for files, form in zip(groups, forms, strict=True):
            takes_words = language.segmenter == "spaces" or (side == "source" and files.trees)
            if form == "tokenized" and not takes_words and any(files is one for one in open_groups):
                files.detokenize = [*(files.detokenize or ()), side]
    if start.simplifies and any(chinese_variant(sources) == "Traditional" for sources, _ in samples):
        recipe.source.simplify = True
    return recipe


def _sample(files: ParallelText | TestSet, langs: tuple[str, str]) -> tuple[list[str], list[str]]:
    if isinstance(files, TestSet):
        pairs = [row[:2] for row in read_test_set(files.model_copy(update={"trees": None}), langs)[0]]
    else:
        pairs = list(islice(read_pairs(files, langs), SAMPLE_LINES))
    return [source for source, _ in pairs], [target for _, target in pairs]
