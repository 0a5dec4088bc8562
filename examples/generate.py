"""Continues a few texts. Run it alone, or with `mpirun -np 2 python examples/generate.py MODEL`."""

import sys

from infer_dist import LLM, SamplingParams

openings = ["It is a truth", "Mr. Darcy looked", "The next morning"]
llm = LLM(model=sys.argv[1])
results = llm.generate(openings, SamplingParams(temperature=0.7, top_p=0.9, max_tokens=24))
for result in results:
    print(repr(result.prompt), "->", repr(result.outputs[0].text))
