from metacortex.domain.times import HOUR, MINUTE, parse_time
from tests.transfer.samples import (
    MARCH_14,
    claude_chat,
    gpt_chat,
    gpt_message,
    lines,
    read,
    refusal,
    save,
    zipped,
)

ASKED = gpt_message("user", "How hot is cone 6?", (MARCH_14 + HOUR) / 1000)
ANSWERED = gpt_message("assistant", "About 1,220 degrees.")


def test_chatgpt_turns_keep_their_speaker_order_and_time():
    found = read("any-name", [gpt_chat(ASKED, ANSWERED)])
    assert found.texts == ["How hot is cone 6?", "About 1,220 degrees."]
    assert found.each("speaker") == ["user", "assistant"]
    assert found.each("position") == [0, 1]
    assert found.each("occurred_at") == [MARCH_14 + HOUR] * 2
    assert set(found.each("session")) == {"chatgpt:c1"}


def test_chatgpt_keeps_the_current_branch_or_else_the_newest():
    chat = gpt_chat(ASKED, ANSWERED)
    retry = gpt_message("assistant", "A retry.", (MARCH_14 + 2 * HOUR) / 1000)
    chat["mapping"]["retry"] = {"parent": "m0", "message": retry}
    assert read("a.json", [chat]).texts[1:] == ["About 1,220 degrees."]
    assert read("a.json", [chat | {"current_node": "lost"}]).texts[1:] == ["A retry."]


def test_a_cycle_of_parents_ends():
    chat = gpt_chat(ASKED, ANSWERED)
    chat["mapping"]["root"]["parent"] = "m1"
    assert len(read("a.json", [chat]).items) == 2


def test_chatgpt_noise_is_left_out_and_voice_is_kept():
    voice = [{"content_type": "image_asset_pointer"}, {"text": "Spoken words."}]
    chat = gpt_chat(
        gpt_message("system", "You are helpful."),
        gpt_message("user", "Hidden.", metadata={"is_visually_hidden_from_conversation": True}),
        gpt_message("user", "", content={"content_type": "multimodal_text", "parts": voice}),
        gpt_message("assistant", "", content={"content_type": "thoughts", "thoughts": ["Hm."]}),
        gpt_message("assistant", "search(kilns)", recipient="web"),
        gpt_message("tool", "Results."),
        gpt_message("assistant", "Fire slowly.\ue200cite\ue202turn0search1\ue201 Half \ud83d."),
    )
    assert read("a.json", [chat]).texts == ["Spoken words.", "Fire slowly. Half ."]


def test_do_not_remember_holds_for_everything_in_the_archive():
    secret = gpt_chat(gpt_message("user", "Private."), id="c2", is_do_not_remember=True)
    files = {
        "conversations-000.json": [gpt_chat(ASKED)],
        "conversations-001.json": [secret, gpt_chat(ANSWERED, id="c3")],
        "chat.html": "<html><body>Private.</body></html>",
        "file-AbCdEfGhIjKlMnOpQrStUv-upload.txt": "Private.",
        "user.json": {"id": "u", "email": "someone@example.com"},
    }
    found = read("export.zip", zipped(files))
    assert found.texts == ["How hot is cone 6?", "About 1,220 degrees."]
    assert "do-not-remember" in found.skips["conversations-001.json, record 1"]


def test_traces_of_saved_memories_become_drafts_once():
    saved = "1. [2025-01-02]. Owns a gas kiln.\n\n2. [2025-01-03]. Sells mugs."
    profile = "The user provided this:\n```I am a potter.```"
    messages = (
        gpt_message("assistant", "", content={"model_set_context": saved}),
        gpt_message("user", "", content={"user_profile": profile}),
        gpt_message("assistant", "Sells mugs.", recipient="bio"),
        ASKED,
    )
    found = read("a.json", [gpt_chat(*messages), gpt_chat(*messages, id="c2")])
    drafts = {item["text"]: item for item in found.items if item["state"] == "wip"}
    assert sorted(drafts) == ["I am a potter.", "Owns a gas kiln.", "Sells mugs."]
    assert drafts["Owns a gas kiln."]["created_at"] == parse_time("2025-01-02")
    assert len(found.items) == 5


def test_claude_prefers_text_blocks_and_keeps_attachments():
    chat = claude_chat("Which glaze?", "ignored")
    asked, answered = chat["chat_messages"]
    asked["attachments"] = [{"file_name": "recipe.txt", "extracted_content": "Feldspar 40."}]
    answered["content"] = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Ash."},
    ]
    found = read("conversations.json", [chat, claude_chat(id="empty")])
    assert found.texts == ["Which glaze?", "recipe.txt\n\nFeldspar 40.", "Ash."]
    assert found.items[2]["occurred_at"] == MARCH_14 + 9 * HOUR + MINUTE
    assert found.skips == {"conversations.json, record 2": "the conversation has no text"}


def test_a_retried_claude_reply_gives_way_to_the_later_one():
    chat = claude_chat("Which glaze?", "First try.", "unused", "Second try.")
    del chat["chat_messages"][2]
    for reply in chat["chat_messages"][1:]:
        reply["parent_message_uuid"] = "k1-0"
    assert read("a.json", [chat]).texts == ["Which glaze?", "Second try."]


def test_both_claude_layouts_give_the_same_items():
    memory = {
        "conversations_memory": "**Work**\n\nThrows bowls.\n\n**Home**\n\nHas a shed.",
        "project_memories": {"p1": "The shop opens in May.", "p2": " "},
        "memory_files": [{"path": "/tools.md", "content": "Uses a kick wheel."}],
    }
    project = {
        "uuid": "p1",
        "name": "Shop",
        "prompt_template": "Be brief.",
        "docs": [{"uuid": "d1", "filename": "prices.md", "content": "Mugs cost 18."}],
    }
    chats = [claude_chat("Hello.")]
    old = {"conversations.json": chats, "memories.json": [memory], "projects.json": [project]}
    save("new/conversations-000.zip", zipped({"conversations.json": chats}))
    save("new/memories-000.zip", zipped({"memories/u1.json": memory}))
    save("new/projects-000.zip", zipped({"projects/p1.json": project}))
    found = read("old.zip", zipped(old))
    assert found.items == read("new").items
    assert found.texts[1:] == [
        *("Work\n\nThrows bowls.", "Home\n\nHas a shed.", "The shop opens in May."),
        *("Uses a kick wheel.", "Shop\n\nBe brief.", "Mugs cost 18."),
    ]


def test_a_claude_manifest_says_to_download_its_files():
    manifest = {"files": [{"name": "conversations-000.zip", "url": "https://example.com/x"}]}
    assert "open its links" in refusal("manifest.json", manifest)


def said(id, parent, role, content, **fields):
    message = {"role": role, "content": content, "id": fields.pop("reply", None)}
    line = {"type": role, "uuid": id, "parentUuid": parent, "sessionId": "s1", "message": message}
    return {**line, "cwd": "C:\\code\\pottery", "timestamp": "2025-03-14T00:00:00Z", **fields}


def test_a_claude_code_transcript_gives_only_what_was_said():
    transcript = lines(
        {"type": "summary", "summary": "Of another session", "leafUuid": "x"},
        said("1", None, "user", "<system-reminder>Be good.</system-reminder>Fix the timer."),
        said("2", "1", "assistant", [{"type": "text", "text": "Looking."}], reply="r"),
        said("3", "2", "assistant", [{"type": "text", "text": "Found it."}], reply="r"),
        said("4", "3", "user", [{"type": "tool_result", "content": "KEY=1"}]),
        said("5", "4", "user", "Rewound."),
        said("6", "4", "user", "<command-name>/compact</command-name>"),
        said("7", None, "user", "So far…", isCompactSummary=True, logicalParentUuid="6"),
        said("8", "7", "user", "Thanks."),
        said("9", None, "user", "A subagent's task.", isSidechain=True),
    )
    found = read("s1.jsonl", transcript + '{"type": "user", "mess')
    assert found.texts == ["Fix the timer.", "Looking.\n\nFound it.", "Thanks."]
    assert set(found.each("topic")) == {"pottery"}
    assert "cut off" in found.skips["s1.jsonl, line 11"]


def test_what_claude_code_keeps_beside_a_transcript_is_left_out():
    session = "projects/-studio/0b1f6c52-7d0e-4c57-9a53-2f0e8c1d4b6a"
    save(f"{session}/tool-results/toolu_01.txt", "The whole of a log file")
    save(f"{session}/subagents/agent-a1.meta.json", {"description": "Look through the logs"})
    save("projects/-studio/memory/kiln.md", "Fire on Fridays")
    found = read("projects")
    assert (found.texts, len(found.skips)) == (["Fire on Fridays"], 2)
