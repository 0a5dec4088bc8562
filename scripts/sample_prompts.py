"""Prompts for comparing the program with transformers."""

import random
from pathlib import Path

from tokenizers import Tokenizer

PASSAGE = (
    "The ferry left the island twice a day, and the people who lived there had long ago arranged their "
    "affairs around it. The baker lit his ovens at four, so that the first loaves might go over with the "
    "morning boat; the doctor came on Tuesdays and Fridays, and it was thought very inconsiderate to be ill "
    "on any other day. When the weather was bad, as it often was between October and March, nobody came at "
    "all, and the letters lay in a sack on the mainland until the wind had dropped.\n"
    "It was on one of these evenings that Miss Harding, who kept the school, saw a light at the end of the "
    "north pier, where no light had been for twenty years. She put on her coat, took the lantern from its "
    "hook, and went down through the village without meeting a single person. "
    '"I am sure there is a simple reason for it," she said to herself, "and I shall be sorry to have got my '
    'feet wet." But the door of the old customs house stood open, a fire was burning in the grate, and on '
    "the table were a chart of the bay, a pair of spectacles, and two cups of tea, both of them still warm.\n"
    "She had never been thought a fanciful woman. She had taught arithmetic to half the island, and to the "
    "parents of the other half, and she believed that most mysteries would give way to anybody who was "
    "willing to count things carefully. She therefore counted the chairs, of which there were three, and the "
    "wet footprints on the floor, of which there were eleven, all leading in and none leading out. Then she "
    "sat down by the fire, folded her hands, and waited to see who would be the first to speak.\n"
    "In the morning, when the harbour master asked her what had happened next, she told him that"
)

VARIED_PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a village at the foot of a glacier,",
    "def binary_search(items, target):\n    low, high = 0, len(items) - 1\n",
    "1, 1, 2, 3, 5, 8, 13, 21, 34,",
    "Die Bibliothek öffnet um neun Uhr, außer an Feiertagen, und",
    "Why",
    "#include <vector>\n\ntemplate <typename T>\nT sum(const std::vector<T>& values) {\n\t",
    "SELECT name, COUNT(*) AS orders FROM customers JOIN",
    '{"station": "Oslo", "temperatures": [-3.5, 0.25, 1e-2], "windy":',
    "A train covers 342 km in 4.5 hours. Its average speed is 342 / 4.5 =",
    "Le matin, après avoir arrosé les géraniums, ma grand-mère",
    "¿Cuál es el río más largo de América del Sur? La respuesta es",
    "Зимой в нашем городе рано темнеет, поэтому",
    "今天天气很好，我们打算去公园",
    "東京から京都までは、新幹線で",
    "ذهب الطفل إلى المدرسة في الصباح",
    "Packing list 🏕️: tent ⛺, boots 🥾, family 👨‍👩‍👧, and",
    "<|im_start|>user\nName three uses of copper.<|im_end|>\n<|im_start|>assistant\n",
    "  SHOPPING   LIST\r\n\r\n - eggs (12)\r\n - flour... DON'T forget it!\r\n -",
    PASSAGE,
]


class PromptSource:
    """Draws token ids for a Hugging Face folder: English if it has a tokenizer, else uniformly at random."""

    def __init__(self, folder: Path, vocabulary: int) -> None:
        self._random = random.Random(0)
        self._vocabulary = vocabulary
        self._passage: list[int] = []
        if (folder / "tokenizer.json").exists():
            self._passage = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PASSAGE).ids

    def draw(self, length: int) -> list[int]:
        if not self._passage:
            return self._random.choices(range(self._vocabulary), k=length)
        start = self._random.randrange(len(self._passage))
        return [self._passage[(start + offset) % len(self._passage)] for offset in range(length)]
