"""ntfy, which pushes a message to a phone."""

from integrations import outbound, payloads, rest
from integrations.base import Integration, Link, Secret
from integrations.chat import PostMessage
from integrations.ntfy import messages


class Ntfy(Integration):
    id = "ntfy"
    display_name = "ntfy"
    description = "Push messages to a phone."
    config = messages.NtfyConfig
    secrets = (Secret(messages.TOKEN, "Access token", "For a protected topic. It starts with tk_."),)
    chat = messages.NtfyChat()
    tools = (PostMessage(chat),)

    def test(self, link: Link) -> str:
        account = rest.json_of(outbound.wait_for(messages.call(link, "GET", "v1/account")))
        if messages.TOKEN not in link.secrets:
            return "The server answers. Without an access token, only open topics can be written to."
        return f"Signed in as {payloads.text(account, 'username')}."


integration = Ntfy()
