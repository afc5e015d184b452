// Package skills joins Agent Skills and MCP, in both directions.
//
// A skill may depend on servers. An [Installer] finds those that are missing,
// asks the person, saves them to the user's config, reloads and logs in.
//
// A server may serve skills, by the extension io.modelcontextprotocol/skills.
// [List] and [Get] fetch a skill's entry and none of its files. [Load] fetches its
// instructions and checks them against the entry. The checks show that entry and
// content agree, not that either can be trusted: whether to load a skill, and
// what to let it do, is the host's decision.
package skills
