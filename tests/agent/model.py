#!/usr/bin/env python3
"""model.py SCRIPT FOLDER: a scripted model on the loopback interface.

It speaks the APIs of OpenAI (Responses), Anthropic and Gemini. SCRIPT is a JSON list with one step for each
turn: {"run": TEXT}, {"read": PATH}, {"write": PATH, "text": TEXT} or {"patch": TEXT}. Each is made with the agent's own tool.
FOLDER gets `port`, and for each turn N a file `heard-N` with what the agent sent back after it.
"""
import http.server
import json
import pathlib
import re
import sys

script = json.loads(pathlib.Path(sys.argv[1]).read_text())
folder = pathlib.Path(sys.argv[2])
SHELLS = ("exec_command", "Bash", "bash", "run_shell_command")
WRITERS = {"Write": "file_path", "write_file": "file_path", "write": "filePath"}
READERS = {"Read": "file_path", "read_file": "file_path", "read": "filePath", "view": "path"}
LAST_WORDS = "The script is over."


def call_of(step, tools):
    """Returns the name of a tool that the agent has offered, and its input."""
    if "run" in step:
        name = next(name for name in SHELLS if name in tools)
        if name == "exec_command":
            return name, {"cmd": step["run"], "yield_time_ms": 30000, **step.get("more", {})}
        return name, {"command": step["run"], "description": "A step", **step.get("more", {})}
    if "read" in step:
        name = next(name for name in READERS if name in tools)
        return name, {READERS[name]: step["read"]}
    for name, key in WRITERS.items():
        if name in tools and "write" in step:
            return name, {key: step["write"], "content": step["text"]}
    added = "".join(f"+{line}\n" for line in step.get("text", "").splitlines())
    return "apply_patch", step.get("patch") or f"*** Begin Patch\n*** Add File: {step['write']}\n{added}*** End Patch"


def next_call(history, is_call, tools, request):
    """Notes what the agent has said since the last call. Returns the next call, or None for plain text."""
    if not any(name in tools for name in SHELLS):
        return None
    calls = [at for at, entry in enumerate(history) if is_call(entry)]
    heard = history[calls[-1] + 1 :] if calls else request
    (folder / f"heard-{len(calls)}").write_text(json.dumps(heard, ensure_ascii=False))
    return call_of(script[len(calls)], tools) if len(calls) < len(script) else None


def openai(request):
    history, tools = request["input"], [tool.get("name") for tool in request.get("tools", [])]
    call = next_call(history, lambda entry: entry.get("name") in (*SHELLS, *READERS, "apply_patch"), tools, request)
    # Codex reports back after 30 seconds even if the command is still running.
    outputs = [entry["output"] for entry in history if "output" in entry]
    if running := re.search(r"Process running with session ID (\d+)", str(outputs[-1:])):
        call = "write_stdin", {"session_id": int(running[1]), "chars": "", "yield_time_ms": 30000}
    item = {"id": f"item-{len(history)}", "call_id": f"call-{len(history)}", "status": "completed"}
    if call is None:
        text = {"type": "output_text", "text": LAST_WORDS, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [text]}
    elif call[0] == "apply_patch":
        item |= {"type": "custom_tool_call", "name": call[0], "input": call[1]}
    else:
        item |= {"type": "function_call", "name": call[0], "arguments": json.dumps(call[1])}
    response = {"id": f"response-{len(history)}", "object": "response", "model": request["model"], "output": []}
    whole = {**response, "status": "completed", "output": [item]}
    return whole, [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def anthropic(request):
    history, tools = request["messages"], [tool["name"] for tool in request.get("tools", [])]
    is_call = lambda entry: any(isinstance(part, dict) and part["type"] == "tool_use" for part in entry["content"])
    if call := next_call(history, is_call, tools, request):
        block = {"type": "tool_use", "id": f"toolu_{len(history)}", "name": call[0], "input": {}}
        delta, filled = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}, {"input": call[1]}
    else:
        block = {"type": "text", "text": ""}
        delta, filled = {"type": "text_delta", "text": LAST_WORDS}, {"text": LAST_WORDS}
    stop, usage = {"stop_reason": "tool_use" if call else "end_turn"}, {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(history)}", "type": "message", "role": "assistant", "model": request["model"]}
    return {**message, **stop, "content": [block | filled], "usage": usage}, [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def gemini(request):
    tools = [tool["name"] for group in request.get("tools", []) for tool in group.get("functionDeclarations", [])]
    is_call = lambda entry: any("functionCall" in part for part in entry["parts"])
    call = next_call(request.get("contents", []), is_call, tools, request)
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": LAST_WORDS}
    whole = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return whole, [whole]


class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        speak = openai if "input" in request else anthropic if "messages" in request else gemini
        whole, events = speak(request)
        streams = request.get("stream") or "stream" in self.path
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        if not streams:
            return self.wfile.write(json.dumps(whole).encode())
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model)
(folder / "port").write_text(str(server.server_port))
server.serve_forever()
