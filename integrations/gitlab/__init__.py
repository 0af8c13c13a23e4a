"""GitLab, hosted or self-managed."""

from integrations import outbound, rest
from integrations.base import Integration, Link, Secret
from integrations.checkouts.tools import tools_on
from integrations.events import WEBHOOK_SECRET
from integrations.gitlab import client
from integrations.gitlab.events import CommentCreated, GitLabWebhook, IssueOpened, MergeRequestOpened
from integrations.gitlab.forge import GitLabForge
from integrations.payloads import text


class GitLab(Integration):
    id = "gitlab"
    display_name = "GitLab"
    description = "New issues, merge requests and comments; checkouts and opening merge requests."
    config = client.GitLabConfig
    secrets = (
        Secret(WEBHOOK_SECRET, "Webhook secret", "The webhook's signing token, or else its secret token."),
        Secret("token", "Access token", "With the scope read_api to offer the project's labels, or api for tools."),
    )
    tools = tools_on(GitLabForge())
    events = (IssueOpened(client.labels), MergeRequestOpened(client.labels), CommentCreated(client.labels))
    webhook = GitLabWebhook()

    def test(self, link: Link) -> str:
        user = rest.json_of(outbound.wait_for(client.get(link, rest.url_of(link, "api/v4/user"))))
        return f"Signed in as {text(user, 'username')}."


integration = GitLab()
