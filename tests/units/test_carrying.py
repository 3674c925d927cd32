"""What `carry` gives back behaves as the generator or coroutine that it was given."""

import asyncio
import gc
import warnings
from contextvars import ContextVar

import pytest

from otel_cache.carrying import carry

PLACE = ContextVar("place", default="outside")


def carried(result):
    token = PLACE.set("inside")
    try:
        return carry(PLACE, result)
    finally:
        PLACE.reset(token)


both_ways = pytest.mark.parametrize("wrap", [lambda result: result, carried], ids=["bare", "carried"])


def blocking():
    yield PLACE.get()


async def streaming(log=None):
    try:
        log.append((yield PLACE.get()))
    except KeyError:
        yield "caught"
    finally:
        await asyncio.sleep(0)
        log.append("closed")


async def waiting():
    return PLACE.get()


@pytest.mark.parametrize("function", [blocking, streaming, waiting])
def test_the_type_and_the_name_are_kept(function):
    result = carried(original := function())
    assert (type(result), result.__qualname__) == (type(original), function.__name__)
    getattr(result, "close", list)()


def test_the_value_holds_inside_and_not_outside():
    async def main():
        return (
            next(carried(blocking())),
            await anext(carried(streaming([]))),
            await carried(waiting()),
            PLACE.get(),
        )

    assert asyncio.run(main()) == ("inside", "inside", "inside", "outside")


@both_ways
def test_values_and_errors_reach_an_async_generator(wrap):
    async def main(log):
        sent, thrown = wrap(streaming(log)), wrap(streaming(log))
        await anext(sent), await anext(thrown)
        with pytest.raises(StopAsyncIteration):
            await sent.asend("value")
        log.append(await thrown.athrow(KeyError()))
        await thrown.aclose()
        return log

    assert asyncio.run(main([])) == ["value", "closed", "caught", "closed"]


@both_ways
@pytest.mark.parametrize("is_held", [True, False], ids=["until the loop ends", "in a cycle"])
def test_an_abandoned_async_generator_is_closed_once_and_quietly(wrap, is_held):
    log, held = [], []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _loop, problem: log.append(problem))
        cycle = held if is_held else []
        cycle += [cycle, wrap(streaming(log))]
        await anext(cycle[1])
        del cycle
        gc.collect()
        for _ in range(5):
            await asyncio.sleep(0)

    asyncio.run(main())
    assert log == ["closed"]


@both_ways
def test_only_a_coroutine_that_is_dropped_warns_and_only_once(wrap):
    async def main():
        task = asyncio.create_task(wrap(waiting()))
        task.cancel()
        await asyncio.wait([task])

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asyncio.run(main())
        gc.collect()
        assert not caught
        wrap(waiting())
    assert [str(each.message) for each in caught] == ["coroutine 'waiting' was never awaited"]


@both_ways
def test_cancellation_reaches_the_coroutine(wrap):
    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as error:
            return error.args

    async def main():
        task = asyncio.create_task(wrap(stubborn()))
        await asyncio.sleep(0)
        task.cancel("why")
        return await task

    assert asyncio.run(main()) == ("why",)
