"""The client's HTTP layer: base URL, authentication, retries and pagination."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

import httpx
import orjson
from pydantic import ValidationError
from tenacity import RetryCallState, Retrying, wait_exponential, wait_random_exponential

from kmeansd.client.errors import ProblemError, UnreachableError
from kmeansd.errors import InvalidRequestError, KmeansdError
from kmeansd.schemas.common import Problem

T = TypeVar("T")

_DEFAULT_URL = "http://127.0.0.1:8000"
# The service sends nothing while it parses a large upload or renders a report.
_MAX_READ_TIMEOUT, _CONNECT_TIMEOUT = 600.0, 10.0
_CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TRANSIENT_STATUSES = {429, 502, 503, 504}
# Doubles from 0.05 to 5 seconds; half of each delay is jitter.
_BACKOFF = wait_exponential(0.025, max=2.5) + wait_random_exponential(0.025, max=2.5)
# A URL that has never responded is more likely mistyped than restarting.
_FIRST_CONNECTION_RETRY_SECONDS = 1.0


def build_path(*segments: str) -> str:
    """Return the path of `segments` under /v1, escaped so that none can select another route."""
    if "" in segments or any("/" in segment for segment in segments):
        raise InvalidRequestError("A name or an id cannot be empty or contain '/'.")
    return "/v1/" + "/".join(quote(segment, safe="@").replace(".", "%2E") for segment in segments)


@dataclass
class _RetryPolicy:
    """Tenacity callbacks, and the state that they share, for one request."""

    idempotent: bool
    retry_seconds: float
    is_first_connection: bool
    may_have_arrived: bool = False
    retry_after: float = 0
    first_failure_time: float = 0

    def should_retry(self, state: RetryCallState) -> bool:
        """Record the latest attempt in `state`, and return whether its error is retryable."""
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, httpx.HTTPStatusError):
            header = error.response.headers.get("Retry-After", "")
            self.retry_after = float(header) if header.isdecimal() else 0
            self.may_have_arrived = True
            return self.idempotent and error.response.status_code in _TRANSIENT_STATUSES
        if isinstance(error, httpx.RequestError):
            self.retry_after = 0
            self.may_have_arrived |= not isinstance(error, _CONNECT_ERRORS)
            return self.idempotent or not self.may_have_arrived
        return False

    def get_delay(self, state: RetryCallState) -> float:
        """Return the backoff delay for `state`, or Retry-After if that is longer."""
        return max(self.retry_after, _BACKOFF(state))

    def should_stop(self, state: RetryCallState) -> bool:
        """Return whether the next attempt in `state` would start after the retry timeout."""
        # The timeout starts at the first failure, because a long poll can outlast it.
        elapsed = state.seconds_since_start or 0
        if state.attempt_number == 1:
            self.first_failure_time = elapsed
        timeout = self.retry_seconds
        if self.is_first_connection and not self.may_have_arrived:
            timeout = min(timeout, _FIRST_CONNECTION_RETRY_SECONDS)
        return elapsed + state.upcoming_sleep > self.first_failure_time + timeout


class Session:
    def __init__(
        self,
        url: str | None,
        api_key: str | None,
        retry_seconds: float,
        transport: httpx.BaseTransport | None,
    ) -> None:
        environment_url = os.environ.get("KMEANSD_URL")
        self.url = _parse_url(url or environment_url or _DEFAULT_URL)
        # KMEANSD_API_KEY must not leak to a service other than KMEANSD_URL.
        if api_key is None and (not environment_url or _parse_url(environment_url) == self.url):
            api_key = os.environ.get("KMEANSD_API_KEY")
        self.retry_seconds, self._has_responded = retry_seconds, False
        self._http = httpx.Client(
            base_url=self.url,
            headers=_build_auth_headers(api_key),
            transport=transport,
            follow_redirects=False,
            # Without TLS, a proxy from the environment could read the API key.
            trust_env=self.url.scheme == "https",
        )

    def close(self) -> None:
        """Close the connection pool."""
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        idempotent: bool = True,
        retry: bool = True,
        stream: bool = False,
        output: BinaryIO | None = None,
        read_timeout: float = _MAX_READ_TIMEOUT,
        **options: Any,
    ) -> httpx.Response:
        """Send `method` to `path` with `query` and HTTPX `options`; return the successful response.

        With `retry`, an `idempotent` request is retried after any transient failure, and any other
        only if it was never sent. With `stream`, the caller reads and closes the response. With
        `output`, a seekable file, the body replaces its content chunk by chunk.
        """
        params = {name: value for name, value in (query or {}).items() if value is not None}
        # Response headers get at least one second, even if the caller's deadline is closer.
        read_timeout = min(max(read_timeout, 1), _MAX_READ_TIMEOUT)
        options["timeout"] = httpx.Timeout(read_timeout, connect=_CONNECT_TIMEOUT)
        retry_seconds = self.retry_seconds if retry else 0
        policy = _RetryPolicy(idempotent, retry_seconds, not self._has_responded)

        def send_once() -> httpx.Response:
            request = self._http.build_request(method, path, params=params, **options)
            response = self._http.send(request, stream=stream or output is not None)
            self._has_responded = True
            if output is not None and response.is_success:
                _write_body(response, output)
            # An earlier attempt deleted the object, and its response was lost.
            is_deleted = method == "DELETE" and response.status_code == 404
            if response.is_success or (is_deleted and policy.may_have_arrived):
                return response
            response.read()
            return response.raise_for_status()

        retrying = Retrying(
            retry=policy.should_retry, wait=policy.get_delay, stop=policy.should_stop, reraise=True
        )
        try:
            return retrying(send_once)
        except httpx.HTTPStatusError as error:
            failure = self._parse_error(error.response)
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            failure = UnreachableError(
                f"No response from {self.url}: {cause}. Check the address and that kmeansd is up."
            )
        # Raised outside the handlers, because a chained HTTPX error could contain the API key.
        raise failure

    def fetch(self, parse: Callable[[Any], T], *request: Any, **options: Any) -> T:
        """Call `send(*request, **options)`, and return `parse` of the decoded JSON body."""
        response = self.send(*request, **options)
        try:
            return parse(orjson.loads(response.content))
        except (ValueError, LookupError, TypeError):
            raise self.build_unexpected_response_error(response) from None

    def iter_items(self, parse: Callable[[Any], T], resource: str, **query: Any) -> Iterator[T]:
        """Yield `parse` of each item in every page of `resource`, filtered by `query`."""

        def parse_page(page: Any) -> tuple[list[T], str | None]:
            return [parse(item) for item in page["items"]], page["next"]

        while True:
            items, query["after"] = self.fetch(parse_page, "GET", build_path(resource), query)
            yield from items
            if query["after"] is None:
                return

    def build_unexpected_response_error(self, response: httpx.Response) -> UnreachableError:
        """Return the error for a `response` that did not come from kmeansd."""
        # The body is not quoted, because a gateway's error page may echo the request headers.
        cause = (
            "is a redirect, which is not followed. Check the address"
            if response.is_redirect
            else "is not a kmeansd response. Check the address, and that both versions match"
        )
        return UnreachableError(f"The response from {self.url} ({response.status_code}) {cause}.")

    def _parse_error(self, response: httpx.Response) -> KmeansdError:
        try:
            return ProblemError(Problem.model_validate_json(response.content))
        except ValidationError:
            return self.build_unexpected_response_error(response)


def _write_body(response: httpx.Response, output: BinaryIO) -> None:
    with closing(response):
        # An earlier attempt may have written part of the body.
        output.seek(0)
        output.truncate()
        output.writelines(response.iter_bytes())


def _parse_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL((url if "://" in url else f"http://{url}").rstrip("/"))
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo or parsed.query:
        # The URL is not quoted, because it may contain a password.
        raise InvalidRequestError(
            f"The URL must have the form {_DEFAULT_URL}, without credentials or a query string."
        )
    return parsed


def _build_auth_headers(api_key: str | None) -> dict[str, str]:
    if not (api_key := (api_key or "").strip()):
        return {}
    # HTTPX would also reject the key, but its message would include it.
    if not re.fullmatch(r"[!-~]+", api_key):
        raise InvalidRequestError("The API key must be printable ASCII, without spaces.")
    return {"Authorization": f"Bearer {api_key}"}
