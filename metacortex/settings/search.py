"""Settings of search."""

from pydantic import Field

from metacortex.domain import limits
from metacortex.settings.fields import Group


class SearchSettings(Group):
    search_result_limit: int = Field(
        5, ge=1, le=limits.SEARCH_RESULTS, description="Results of a search that gives no limit."
    )
    metacortex_keyword_weight: float = Field(
        1.0,
        ge=0,
        le=10,
        description="How much exact words count in ranking. 0 leaves them out.",
    )
    metacortex_token_vectors: bool = Field(
        True,
        description="Also rank word by word, where the model gives token vectors (local ones do).",
    )
    metacortex_decay: bool = Field(
        False, description="Lower the rank of a `fact` by 0.005 for each day since it was used."
    )
