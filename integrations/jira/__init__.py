"""Jira Cloud and Jira Data Center."""

from integrations.base import Integration, Link, Secret
from integrations.events import WEBHOOK_SECRET
from integrations.jira import client
from integrations.jira.events import CommentCreated, IssueCreated, JiraWebhook
from integrations.payloads import text


class Jira(Integration):
    id = "jira"
    display_name = "Jira"
    description = "New issues and comments."
    config = client.JiraConfig
    secrets = (
        Secret(WEBHOOK_SECRET, "Webhook secret", "The same text as in the webhook's Secret field."),
        Secret("token", "API token", "To offer the site's labels."),
    )
    events = (IssueCreated(client.labels), CommentCreated(client.labels))
    webhook = JiraWebhook()

    def test(self, link: Link) -> str:
        user = client.read(link, "myself")
        return f"Signed in as {text(user, 'displayName')}, whose id is {text(user, 'accountId', 'name')}."


integration = Jira()
