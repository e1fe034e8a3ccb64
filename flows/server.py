"""Whether a command runs on a Prefect server."""

from prefect.settings import get_current_settings

from ..schemas.errors import InshumanError
from ..schemas.http_client import check_proxy_variables
from ..tasks.ingest.origins import redact_url


def has_prefect_server() -> bool:
    """Return whether one is configured. If it is and does not answer, raise: the user expects to see the run there."""
    url = get_current_settings().api.url
    if not url:
        return False
    from prefect.client.orchestration import get_client

    check_proxy_variables("Prefect")
    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            raise InshumanError(
                f"The Prefect server at {redact_url(url)} does not answer. Start it, or unset PREFECT_API_URL."
            )
    return True
