"""What the failure of a request says of its bill, on any client."""

# By name, since no client is imported: the request never left, or was turned away by a proxy.
_UNSENT = frozenset(
    {
        *("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol"),  # httpx
        *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
        *("EndpointConnectionError", "ConnectTimeoutError", "ProxyConnectionError"),  # botocore
    }
)
_GATEWAY_TIMEOUTS = (504, 524)


def status_of(failure: BaseException | str) -> int | None:
    """A failure is a status as text, or an exception, which may have been raised for a status."""
    if isinstance(failure, str):
        return int(failure)
    answer = getattr(failure, "response", failure)
    status = getattr(answer, "status_code", None) or getattr(answer, "status", None)
    return status if isinstance(status, int) else None


def may_be_billed(failure: BaseException | str) -> bool:
    """Whether the model may have worked on an answer that never arrived."""
    if status := status_of(failure):
        return status in _GATEWAY_TIMEOUTS
    return _UNSENT.isdisjoint(kind.__name__ for kind in type(failure).__mro__)
