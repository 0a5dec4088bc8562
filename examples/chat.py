"""Answers one conversation, and then several at once. It takes the engine's settings as flags."""

from pathlib import Path

from infer_dist import LLM, EngineArgs, FlexibleArgumentParser

parser = FlexibleArgumentParser(description=__doc__)
EngineArgs.add_cli_args(parser)
parser.set_defaults(model="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--max-tokens", type=int, default=32)
parser.add_argument("--template-file", type=Path, help="a chat template to use in place of the model's")
settings = vars(parser.parse_args())
max_tokens, template_file = settings.pop("max_tokens"), settings.pop("template_file")

llm = LLM(**settings)
params = llm.get_default_sampling_params()
params.max_tokens = max_tokens
template = template_file.read_text() if template_file else None

brief = {"role": "system", "content": "Answer in one sentence."}
conversations = [
    [brief, {"role": "user", "content": f"What is {thing}?"}] for thing in ("rain", "a ball", "tea")
]
results = llm.chat(conversations[0], params, use_tqdm=False, chat_template=template)
results += llm.chat(conversations[1:], params, chat_template=template)
for result in results:
    print(repr(result.prompt), "->", repr(result.outputs[0].text))
