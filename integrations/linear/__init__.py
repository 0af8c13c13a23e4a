"""Linear."""

from integrations.base import Integration, Link, Secret
from integrations.events import WEBHOOK_SECRET
from integrations.linear import client
from integrations.linear.events import CommentCreated, IssueCreated, LinearWebhook
from integrations.payloads import text


class Linear(Integration):
    id = "linear"
    display_name = "Linear"
    description = "New issues and comments."
    config = client.LinearConfig
    secrets = (
        Secret(WEBHOOK_SECRET, "Webhook secret", "The signing secret on the webhook's page."),
        Secret("apiKey", "API key", "To offer the workspace's labels."),
    )
    events = (IssueCreated(client.labels), CommentCreated())
    webhook = LinearWebhook()

    def test(self, link: Link) -> str:
        found = client.ask(link, "{ viewer { id name } }")
        return f"Signed in as {text(found, 'viewer.name')}, whose id is {text(found, 'viewer.id')}."


integration = Linear()
