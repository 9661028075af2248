// The official TypeScript client signs in: it prints where to go, and reads where that ended.
// Usage: oauth-client.cjs PACKAGE ENDPOINT REDIRECT_URI
const { createInterface } = require("node:readline");

const [name, endpoint, redirectUrl] = process.argv.slice(2);
const isFirstVersion = name.endsWith("/sdk");
const parts = isFirstVersion ? ["/client/index.js", "/client/streamableHttp.js", "/client/auth.js"] : [""];
const sdk = Object.assign({}, ...parts.map((part) => require(name + part)));
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: "TypeScript client",
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  state: () => "kept-by-the-client",
  redirectToAuthorization: (url) => console.log(url.href),
};
for (const field of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[field] = () => kept[field];
  authProvider[`save${field[0].toUpperCase()}${field.slice(1)}`] = (value) => {
    kept[field] = value;
  };
}

const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(endpoint), { authProvider });
const newClient = () => new sdk.Client({ name: "tests", version: "1" });

async function main() {
  const first = newTransport();
  await newClient().connect(first).catch((error) => {
    if (!(error instanceof sdk.UnauthorizedError)) throw error;
  });
  const answer = new URL((await lines.next()).value).searchParams;
  await first.finishAuth(isFirstVersion ? answer.get("code") : answer);

  const client = newClient();
  await client.connect(newTransport());
  await client.callTool({ name: "remember_context", arguments: { content: "The well is dry." } });
  console.log("remembered");
  await lines.next();
  const before = kept.tokens.refresh_token;
  const { structuredContent } = await client.callTool({ name: "list_context", arguments: {} });
  console.log(JSON.stringify({ ...structuredContent, rotated: kept.tokens.refresh_token !== before }));
  await client.close();
  process.exit();
}

main();
