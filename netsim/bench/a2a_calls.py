"""Times calls of the A2A SDK's client to its server, which keeps its tasks in SQLite.

Each call sends 1 KiB, which the server stores as a task and completes at once.
"""

import asyncio
import json
import multiprocessing
import socket
import sys
import time

import uvicorn
from a2a.client import ClientConfig, ClientFactory
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import DatabaseTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface, Role, SendMessageRequest, TaskState
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.applications import Starlette

WARM_UP = 20


class Completer(AgentExecutor):
    async def execute(self, context, event_queue):
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        await TaskUpdater(event_queue, task.id, task.context_id).complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def serve(listener, card):
    store = DatabaseTaskStore(create_async_engine("sqlite+aiosqlite:///tasks.db"))
    handler = DefaultRequestHandler(Completer(), store, card)
    app = Starlette(routes=create_jsonrpc_routes(handler, "/"))
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


async def call(card, count):
    client = ClientFactory(ClientConfig(streaming=False)).create(card)
    times = []
    for _ in range(WARM_UP + count):
        message = new_text_message("x" * 1024, role=Role.ROLE_USER)
        started = time.perf_counter()
        async for answer in client.send_message(SendMessageRequest(message=message)):
            assert answer.task.status.state == TaskState.TASK_STATE_COMPLETED
        times.append(time.perf_counter() - started)
    return times[WARM_UP:]


def main():
    listener = socket.create_server(("127.0.0.1", 0))
    # Otherwise each answer would wait for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    way = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = AgentCard(name="bench", supported_interfaces=[way])
    server = multiprocessing.Process(target=serve, args=(listener, card), daemon=True)
    server.start()
    print(json.dumps(asyncio.run(call(card, int(sys.argv[1])))))


if __name__ == "__main__":
    main()
