"""Settings of sessions."""

from pydantic import Field

from metacortex.settings.fields import Group


class SessionSettings(Group):
    metacortex_boot_tokens: int = Field(
        2000, ge=200, description="The cap on a whole `start_session` result, at 4 bytes a token."
    )
    metacortex_boot_blockers: int = Field(5, ge=0, description="Most blocker rules at boot.")
    metacortex_boot_patterns: int = Field(5, ge=0, description="Most pattern rules at boot.")
    metacortex_boot_tasks: int = Field(20, ge=0, description="Most open tasks at boot.")
    metacortex_session_idle_minutes: int = Field(
        120, ge=1, le=525_600, description="A session is closed after this long without a turn."
    )
    metacortex_turn_days: int = Field(
        30,
        ge=0,
        le=36_500,
        description="Days that a summarised turn is kept, from when it was recorded. 0 keeps it.",
    )
    metacortex_extract_every: int = Field(
        3,
        ge=0,
        le=20,
        description="With a chat model, facts are extracted every so many turns. 0 turns that off.",
    )
