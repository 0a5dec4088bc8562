"""The tokenizer against the `tokenizers` library, through build/tests/text_driver."""

import itertools
import json
import os
import random
import subprocess
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from harness import BUILD, ROOT, hub_file

DRIVER = [BUILD / "tests/text_driver", "tokenizer"]
FIXTURES = ROOT / "tests" / "fixtures" / "tokenizers"
SAMPLES = ROOT.parent / "shared" / "samples" / "tokenizers"

FRAGMENTS = [
    *["the", " the", " ferry", " leave", "Hello", "WORLD", "pier", "_", "aaaaa", "naïve", "ﬁn", "İß", "ǅ"],
    *["'s", "'T", "'re", "'LL", "'ſ", "'ﬆ", "’d", "0", "42", "1234567", "3.14", "٣٤", "½", "Ⅷ", "²"],
    *[" ", " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u180e"],
    *["\u2003", "\u2028", "\u3000", "\u200b", "\ufeff", "\ufffd", "\x00", "\x04", "\x7f", "▁", "Ġ", "<0x41>"],
    *[".", ",", "...", "!?", "->", '"', "\\", "{}", "<", "<|", "|>", "https://a.example/b?c=1", "$5"],
    *["Привет", "Ελλάδα", "שלום", "مرحبا", "नमस्ते", "ภาษาไทย", "今天天气", "こんにちは", "한국어", "。"],
    *["e\u0301", "\u0323\u0307", "\u0307\u0323", "\u1112\u1161", "\u11ab", "\u11a7", "\u212b", "\u0958"],
    *["🙂", "👩\u200d👩\u200d👧", "🇳🇴", "❤\ufe0f", "👍🏽", "𝒜", "Ⓐ", "\U0010ffff"],
]
CODE_POINTS = [*range(0xD800), *range(0xE000, 0x110000)]
CATEGORIES = "Cn Co Lo Lu Ll Lt Lm Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Cc Cf"


def corpus(library, count):
    generator = random.Random(1)
    added = sorted(token.content for token in library.get_added_tokens_decoder().values())

    def fragment():
        kind = generator.random()
        if kind < 0.1 and added:
            return generator.choice(added)
        if kind < 0.25:
            return chr(CODE_POINTS[generator.randrange(generator.choice([0x250, 0x3400, 0x20000]))])
        return generator.choice(FRAGMENTS)

    return ["".join(fragment() for _ in range(generator.randrange(30))) for _ in range(count)]


class Pair:
    """One tokenizer.json, read by the library and by us."""

    def __init__(self, document, folder):
        self.library = Tokenizer.from_str(document)
        self.path = folder / "tokenizer.json"
        self.path.write_text(document, encoding="utf-8")

    def ask(self, questions):
        lines = "".join(json.dumps(question, ensure_ascii=False) + "\n" for question in questions)
        result = subprocess.run([*DRIVER, self.path], input=lines.encode(), capture_output=True, timeout=300)
        assert result.returncode == 0, result.stderr.decode()
        return zip(questions, map(json.loads, result.stdout.splitlines()), strict=True)

    def check_encoding(self, texts):
        encoded = []
        for question, ours in self.ask([{"text": t, "special": i % 2 == 0} for i, t in enumerate(texts)]):
            theirs = self.library.encode(question["text"], add_special_tokens=question["special"]).ids
            if ours != theirs:
                at = len(os.path.commonprefix([ours, theirs]))
                near = [self.library.decode(ids[max(at - 12, 0) : at + 12], False) for ids in (ours, theirs)]
                pytest.fail(f"{question['text'][:300]!a} differs at token {at}: {near[0]!a}, not {near[1]!a}")
            encoded.append(ours)
        return encoded

    def check_decoding(self, sequences):
        falls_back = "ByteFallback" in str(self.library.decoder)
        # The library fails to skip a special token whose spelling the normalizer changes.
        added = self.library.get_added_tokens_decoder()
        missed = {i for i, token in added.items() if token.special and token.normalized}
        for question, ours in self.ask([{"ids": s, "special": i % 3 == 0} for i, s in enumerate(sequences)]):
            ids = [i for i in question["ids"] if question["special"] or i not in missed]
            theirs = self.library.decode(ids, skip_special_tokens=not question["special"])
            assert ours["whole"] == theirs, question
            # A stream keeps the good characters of a broken run of fallback bytes.
            if not (falls_back and "\ufffd" in theirs):
                assert ours["streamed"] == theirs, question

    def check(self, count):
        encoded = self.check_encoding(corpus(self.library, count))
        generator = random.Random(2)
        size = self.library.get_vocab_size()
        # Cut sequences begin and end inside characters; random ones also hold ids that nobody has.
        cut = [ids[generator.randrange(4) : generator.randrange(len(ids) + 1)] for ids in encoded]
        noise = [[generator.randrange(size + 20) for _ in range(8)] for _ in range(count)]
        self.check_decoding([*encoded, *cut, *noise, list(range(size))])


def read_fixture(family):
    return (FIXTURES / f"{family}.json").read_text(encoding="utf-8")


def bytes_as_tokens(normalizer):
    """Its tokens show just what the normalizer made of a text."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({character: i for i, character in enumerate(alphabet)}, []))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


@pytest.mark.parametrize("family", sorted(path.stem for path in FIXTURES.glob("*.json")))
def test_fixture(family, tmp_path):
    Pair(read_fixture(family), tmp_path).check(600)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_published(name, tmp_path):
    path = hub_file(name, "tokenizer.json")
    Pair(path.read_text(encoding="utf-8"), tmp_path).check(2000)


@pytest.mark.parametrize("name", ["llama2", "phi-3-mini"])
def test_sample(name, tmp_path):
    path = SAMPLES / name / "tokenizer.json"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    document = json.loads(path.read_text(encoding="utf-8"))
    # In this copy of Llama 2 the no-break spaces became spaces, and the library refuses three merges.
    document["model"]["merges"] = [merge for merge in document["model"]["merges"] if merge.count(" ") == 1]
    Pair(json.dumps(document), tmp_path).check(2000)


@pytest.mark.parametrize("family", ["gpt2", "llama2", "qwen", "tekken", "bloom", "gemma"])
def test_long_texts(family, tmp_path):
    pair = Pair(read_fixture(family), tmp_path)
    runs = [unit * 100_000 for unit in ("a", " ", "\n", "7")]
    runs += {"llama2": ["a" * 1_000_000], "tekken": ["A" * 100_000]}.get(family, [])
    pair.check_encoding([*runs, "a" + "\u0307\u0323" * 25_000, "".join(corpus(pair.library, 2000))])


@pytest.mark.parametrize(
    "classes",
    [
        pytest.param([r"\s", r"\p{L}", r"\p{N}", r"[^\s\p{L}\p{N}]"], id="of_words"),
        pytest.param([r"\d", r"\D"], id="digits"),
        pytest.param([rf"\p{{{name}}}" for name in CATEGORIES.split()], id="general_categories"),
    ],
)
def test_class_of_every_code_point(classes, tmp_path):
    # Only the two ends of each run of one class are left to compare.
    insides = "|".join(f"(?<={kind}){kind}+(?={kind})" for kind in classes)
    tokenizer = bytes_as_tokens(normalizers.Replace(Regex(insides), ""))
    Pair(tokenizer.to_str(), tmp_path).check_encoding(["".join(map(chr, CODE_POINTS))])


def varied_characters():
    """Planes 0 and 1 and the compatibility ideographs, less the large blocks whose members are all alike."""
    alike = [range(0x3410, 0x9FF0), range(0xAC40, 0xF8F0), range(0x17010, 0x187F0)]
    code_points = [*range(0x20000), *range(0x2F800, 0x2FA20)]
    return [chr(c) for c in code_points if not any(c in block for block in alike)]


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_form(form, tmp_path):
    # The marks around a character reveal its combining class.
    texts = [f"\u0345{c}\u0334 " for c in varied_characters()]
    texts += [unicodedata.normalize("NFD", c) for c in varied_characters() if unicodedata.decomposition(c)]
    texts += ["\u1112\u1161\u11a7", "\ud558\u11ab", "\U00016d63\U00016d67", "\U000105d2\u0307"]
    # Leaves out what is left alone, to keep the lists of tokens short.
    unchanged = normalizers.Replace(Regex("\u0345[^\u0334]\u0334 "), ".")
    tokenizer = bytes_as_tokens(normalizers.Sequence([getattr(normalizers, form)(), unchanged]))
    Pair(tokenizer.to_str(), tmp_path).check_encoding(["".join(texts)])


def test_what_counts_as_a_digit_a_word_and_white_space(tmp_path):
    tokenizer = Tokenizer(models.BPE({"?": 0}, [], unk_token="?", fuse_unk=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Digits(individual_digits=True)
    tokenizer.add_tokens([AddedToken("<word>", single_word=True), AddedToken("<strip>", rstrip=True)])
    characters = varied_characters()
    texts = ["x".join(characters), "-<word>".join(characters), "<strip>".join(characters)]
    Pair(tokenizer.to_str(), tmp_path).check_encoding(texts)


@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split(behavior, tmp_path):
    tokenizer = Tokenizer.from_str(read_fixture("gpt2"))
    patterns = [" ", Regex(r"\p{L}"), Regex(r"\s*"), Regex(r"^.|\d{2}|.$")]
    for pattern, invert in itertools.product(patterns, [False, True]):
        # The space before each word shows where it begins.
        words = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Split(pattern, behavior, invert), words]
        )
        Pair(tokenizer.to_str(), tmp_path).check_encoding(corpus(tokenizer, 100))


def test_nested_classes(tmp_path):
    expressions = [
        r"[[a-e][0-4]]+",
        r"[^[.,]\s[th[e]]]+",
        r"[\x4[1]]",
        r"[[a]^]|[r\][s]]",
        "[]a[b]]]?",
        "[e&[&t]]",
    ]
    for expression in expressions:
        tokenizer = bytes_as_tokens(normalizers.Replace(Regex(expression), "#"))
        Pair(tokenizer.to_str(), tmp_path).check_encoding([*corpus(tokenizer, 50), "A1\4^[]a]&|"])


def test_thousands_of_added_tokens(tmp_path):
    tokenizer = Tokenizer.from_str(read_fixture("gemma"))
    runs = [unit * length for unit in "\n\t▁" for length in range(1, 32)]
    tokenizer.add_tokens(
        [AddedToken(text, normalized=False) for text in runs + [f"<unused{i}>" for i in range(6242)]]
    )
    Pair(tokenizer.to_str(), tmp_path).check(300)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [False, True])
def test_metaspace(scheme, split, tmp_path):
    tokenizer = Tokenizer.from_str(read_fixture("unusual"))
    metaspace = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(), metaspace])
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme, split=split)
    Pair(tokenizer.to_str(), tmp_path).check(200)


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("unknown", [None, "<unk>"])
def test_missing_fallback_bytes_and_no_decoder(fuse, unknown, tmp_path):
    document = json.loads(read_fixture("phi3"))
    document["model"].update(fuse_unk=fuse, unk_token=unknown)
    document["model"]["vocab"]["<gone>"] = document["model"]["vocab"].pop("<0xE2>")
    document["decoder"] = None
    Pair(json.dumps(document), tmp_path).check(200)


def test_added_tokens_that_overlap_or_are_misnumbered(tmp_path):
    document = json.loads(read_fixture("gpt2"))
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    tokens = [
        ("  ", {}),
        ("the", {"rstrip": True}),
        ("\n", {"special": True}),
        ("the ferry", {"lstrip": True}),
    ]
    tokens += [("", {}), ("今天", {"special": True, "normalized": True}), ("Ġ é", {}), ("  ", {})]
    document["added_tokens"] += [{"id": 9000, "content": text, **flags, **own} for text, own in tokens]
    Pair(json.dumps(document), tmp_path).check(600)
