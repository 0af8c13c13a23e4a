"""A slow agent and a slow model on loopback, which cost next to no CPU. A path's first part is the seconds to wait."""

import asyncio
import json
import re
import threading

ADVANCE = {"advance": True}
AGENT = {"result": ADVANCE, "costUsd": 0.001}
MODEL = {
    "id": "slow",
    "object": "chat.completion",
    "created": 1,
    "model": "slow",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(ADVANCE)}}
    ],
    "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
}


class SlowService:
    def __init__(self):
        self.held = self.most_held = 0
        events = asyncio.new_event_loop()
        server = events.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=2000))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=events.run_forever, daemon=True).start()

    async def _serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                path = head.split()[1].decode()
                await self._hold(float(path.split("/")[1]))
                body = json.dumps(MODEL if path.endswith("/completions") else AGENT).encode()
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n")
                writer.write(b"content-length: %d\r\n\r\n%b" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def _hold(self, seconds):
        self.held += 1
        self.most_held = max(self.most_held, self.held)
        await asyncio.sleep(seconds)
        self.held -= 1
