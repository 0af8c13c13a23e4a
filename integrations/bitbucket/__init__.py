"""Bitbucket Cloud."""

from integrations import outbound
from integrations.base import Integration, Link, Secret
from integrations.bitbucket import client
from integrations.bitbucket.forge import BitbucketForge
from integrations.checkouts.tools import tools_on
from integrations.payloads import text


class Bitbucket(Integration):
    id = "bitbucket"
    display_name = "Bitbucket"
    description = "Checkouts and pull requests on Bitbucket Cloud."
    config = client.BitbucketConfig
    secrets = (Secret("token", "Access token", "Or an API token. It must write to the repository and pull requests."),)
    tools = tools_on(BitbucketForge())

    def test(self, link: Link) -> str:
        return f"{text(outbound.wait_for(client.call(link, 'GET', '')), 'full_name')} can be read."


integration = Bitbucket()
