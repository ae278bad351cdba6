// Uses `pairtask mcp` through the official TypeScript SDK, and prints what it got.

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const client = new Client({ name: "typescript-sdk", version: "1" });
const server = { command: process.env.PAIRTASK, args: ["mcp", "--agent", "sdk"] };
await client.connect(new StdioClientTransport(server));

async function send(to) {
  const result = await client.callTool({ name: "send", arguments: { to, text: "hello" } });
  return result.structuredContent;
}

const tools = (await client.listTools()).tools.map((tool) => tool.name);
console.log(JSON.stringify({ tools, sent: await send("operator"), refused: await send("nobody") }));
await client.close();
