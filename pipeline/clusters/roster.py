"""Follows which workers a scheduler has, and whether it is still there."""

import asyncio
from typing import Any, NoReturn

import distributed

from loopcost.errors import LoopcostError
from loopcost.pipeline.clusters.calls import SchedulerLost
from loopcost.pipeline.clusters.dispatch import Dispatcher

ANSWER_SECONDS = 30


async def follow(address: str, dispatcher: Dispatcher, wait_seconds: float) -> NoReturn:
    """Connect as a client, and keep the dispatcher told of the workers."""
    seconds = min(wait_seconds, ANSWER_SECONDS)
    client = await _connect(address, seconds)
    try:
        async with asyncio.TaskGroup() as group:

            def on_event(stamped: tuple[float, dict[str, Any]]) -> None:
                _, event = stamped
                if event.get("action") == "add-worker":
                    dispatcher.add(client, event["worker"], group)
                elif event.get("action") == "remove-worker":
                    dispatcher.remove(event["worker"])

            # Events come at once, but tell neither of earlier workers nor of those that pause.
            client.subscribe_topic("all", on_event)
            while True:
                workers = await _running_workers(client, wait_seconds)
                for worker in dispatcher.known - workers:
                    dispatcher.remove(worker)
                for worker in workers:
                    dispatcher.add(client, worker, group)
                await asyncio.sleep(1 + len(workers) / 50)
    finally:
        client.unsubscribe_topic("all")
        await asyncio.wait([asyncio.ensure_future(client.close())], timeout=2)


async def _connect(address: str, seconds: float) -> Any:
    try:
        return await distributed.Client(
            address, asynchronous=True, set_as_default=False, timeout=seconds, name="loopcost"
        )
    except Exception as error:  # What answers at a wrong address can cause any kind.
        raise LoopcostError(
            f"cannot reach a Dask scheduler at {address} ({str(error) or 'no answer'}): "
            "check the address, and that the scheduler is running"
        ) from error


async def _running_workers(client: Any, seconds: float) -> set[str]:
    if client.status != "running":
        raise SchedulerLost
    try:
        async with asyncio.timeout(seconds):
            workers = (await client.scheduler.identity())["workers"]
    except OSError as error:
        raise SchedulerLost from error
    return {worker for worker, about in workers.items() if about["status"] in ("init", "running")}
