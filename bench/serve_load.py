#!/usr/bin/env python3
"""Keeps a running `infer_dist serve` busy with streams of random token ids, and prints one JSON object.

The key is INFER_DIST_API_KEY. The exit code is 1 if a stream fails or a page stays held.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import re
import resource
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import urlsplit


@contextlib.asynccontextmanager
async def response_to(url: str, target: str, body: str = "") -> AsyncIterator[asyncio.StreamReader]:
    """In HTTP/1.0, so that the response comes without chunks, up to the connection's end."""
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    key = os.environ.get("INFER_DIST_API_KEY", "")
    head = f"{target} HTTP/1.0\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(body)}\r\n\r\n"
    try:
        writer.write((head + body).encode())
        status = await reader.readuntil(b"\r\n\r\n")
        if status.split()[1] != b"200":
            raise ConnectionError((await reader.read()).decode(errors="replace"))
        yield reader
    finally:
        writer.close()


async def run_stream(arguments: argparse.Namespace, chance: random.Random, counts: Counter[str]) -> None:
    prompt = chance.choices(range(arguments.vocabulary), k=arguments.input_len)
    fields = {"max_tokens": arguments.output_len, "temperature": 0, "ignore_eos": True, "stream": True}
    body = json.dumps({"prompt": prompt, "stream_options": {"include_usage": True}, **fields})
    cut = chance.random() < arguments.cut_share
    async with response_to(arguments.url, "POST /v1/completions", body) as reader:
        if cut:
            for _ in range(arguments.output_len // 2):
                if b"[DONE]" in await reader.readuntil(b"\n\n"):  # drafts make fewer events
                    break
            counts["cut"] += 1
            return
        *_, usage, done = (await reader.read()).strip().split(b"\n\n")
    if done != b"data: [DONE]" or f'"completion_tokens":{arguments.output_len},'.encode() not in usage:
        raise ValueError(f"a stream ended with {usage!r}")
    counts["completed"] += 1


async def run_client(
    arguments: argparse.Namespace, seed: int, turns: Iterator[int], counts: Counter[str]
) -> None:
    chance = random.Random(seed)
    for _ in turns:
        try:
            await run_stream(arguments, chance, counts)
        except (OSError, EOFError, ValueError) as error:
            raise SystemExit(f"a stream failed: {error!r}") from error


async def metric(url: str, name: str) -> int:
    async with response_to(url, "GET /metrics") as reader:
        return int(re.findall(rf"^infer_dist_{name} (\d+)", (await reader.read()).decode(), re.M)[0])


def resident_mib(pid: int) -> float:
    return round(int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024, 1)


async def measure(arguments: argparse.Namespace) -> dict[str, object]:
    counts: Counter[str] = Counter()
    tokens_before = await metric(arguments.url, "generated_tokens_total")
    begun = time.monotonic()
    turns: Iterator[int] = itertools.takewhile(
        lambda _: time.monotonic() < begun + arguments.seconds, itertools.count()
    )
    if arguments.requests is not None:
        turns = iter(range(arguments.requests))
    clients = asyncio.gather(
        *(run_client(arguments, seed, turns, counts) for seed in range(arguments.streams))
    )
    memory: list[float] = []
    while arguments.pid and len(memory) < 8 and not clients.done():
        await asyncio.wait([clients], timeout=arguments.seconds / 8)
        memory.append(resident_mib(arguments.pid))
    await clients
    seconds = time.monotonic() - begun
    while (
        pages := await metric(arguments.url, "kv_cache_pages_held")
    ) and time.monotonic() < begun + seconds + 30:
        await asyncio.sleep(0.05)
    tokens = await metric(arguments.url, "generated_tokens_total") - tokens_before
    return {
        "completed": counts["completed"],
        "cut": counts["cut"],
        "output_tokens_per_second": round(tokens / seconds, 1),
        "pages_held_afterwards": pages,
        "resident_mib_after_each_eighth": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--pid", type=int, help="of the first rank, to follow its memory")
    parser.add_argument("--streams", type=int, default=512, help="at once")
    parser.add_argument("--seconds", type=float, default=120, help="in which streams begin")
    parser.add_argument("--requests", type=int, help="so many in all, however long they take")
    parser.add_argument("--cut-share", type=float, default=0.1, help="of streams that are closed midway")
    parser.add_argument("--input-len", type=int, default=128)
    parser.add_argument("--output-len", type=int, default=128)
    parser.add_argument("--vocabulary", type=int, default=2048, help="prompts use token ids below this")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    figures = asyncio.run(measure(parser.parse_args()))
    print(json.dumps(figures))
    if figures["pages_held_afterwards"]:
        raise SystemExit("pages are still held")


if __name__ == "__main__":
    main()
