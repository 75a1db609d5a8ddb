// Example programs that start an episode and take one step. All text from an environment is quoted.

import { url } from "../api.js";
import { SERVICE_URL } from "../links.js";

const PYTHON_KEY = 'os.environ["ENVHOST_API_KEY"]';
const PYTHON_HEADERS = `headers = {"Authorization": "Bearer " + ${PYTHON_KEY}}`;

/** This environment's URL for each kind of client. */
export function addresses(name) {
  const openenv = SERVICE_URL + url`/envs/${name}`;
  return { service: SERVICE_URL, openenv, mcp: `${openenv}/mcp` };
}

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A JSON value as a Python literal. JSON's strings and numbers are Python's too. */
function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, item]) => `${python(name)}: ${python(item)}`).join(", ")}}`;
}

const keywords = (fields) => Object.entries(fields).map(([name, value]) => `${name}=${python(value)}`);
const hasOptions = ({ options }) => Object.keys(options).length > 0;
const nested = (reset) => ({ ...reset.fields, ...(hasOptions(reset) && { options: reset.options }) });
const lines = (...all) => all.flat().filter((line) => line !== false).join("\n");
const curlCommand = (needsKey) => `curl -sS -w '\\n'${needsKey ? ' -H "Authorization: Bearer $ENVHOST_API_KEY"' : ""}`;

/** The script has no comments, because zsh would run them as commands. The session id must be unguessable. */
function curl({ name, reset, call, needsKey }) {
  const command = curlCommand(needsKey);
  const create = JSON.stringify({ env: name, ...nested(reset) }).slice(1);
  return lines(
    `URL=${shell(SERVICE_URL)}`,
    "ID=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \\n')",
    `${command} "$URL/v1/sessions" \\`,
    `  -d '{"session_id":"'$ID${shell(`",${create}`)}`,
    `${command} "$URL/v1/sessions/$ID/step" \\`,
    `  -d ${shell(JSON.stringify({ action: call.action }))}`,
    `${command} "$URL/v1/sessions/$ID" -X DELETE`,
  );
}

function client({ name, reset, call, needsKey }) {
  return lines(
    needsKey && ["import os", ""],
    "from envhost import Client",
    "",
    `with Client(${python(SERVICE_URL)}${needsKey ? `, ${PYTHON_KEY}` : ""}) as client:`,
    `    with client.create(${[python(name), ...keywords(nested(reset))].join(", ")}) as session:`,
    "        print(session.result.observation)",
    `        result = session.step(${python(call.action)})`,
    "        print(result.reward, result.done)",
  );
}

function openenv({ name, reset, call, needsKey }) {
  const data = [...keywords(reset.fields), ...(hasOptions(reset) ? [`**${python(reset.options)}`] : [])];
  return lines(
    needsKey && ["import os", ""],
    "from openenv.core import GenericEnvClient",
    "",
    `url = ${python(addresses(name).openenv)}`,
    needsKey && PYTHON_HEADERS,
    `with GenericEnvClient(base_url=url${needsKey ? ", headers=headers" : ""}).sync() as env:`,
    `    print(env.reset(${data.join(", ")}).observation)`,
    `    result = env.step(${python(call.action)})`,
    "    print(result.reward, result.done)",
  );
}

function mcpProgram(body, needsHttp, needsKey) {
  return lines(
    "import asyncio",
    needsKey && "import os",
    "",
    needsHttp && "import httpx2",
    "from mcp import Client",
    needsHttp && "from mcp.client.streamable_http import streamable_http_client",
    ["", "", "async def main():", body, "", "", "asyncio.run(main())"],
  );
}

const MCP_WITH_HTTP = "Client(streamable_http_client(url, http_client=http)) as client:";
const httpClient = (needsKey) => [
  needsKey && `    ${PYTHON_HEADERS}`,
  `    http = httpx2.AsyncClient(${needsKey ? "headers=headers, " : ""}timeout=300)`,
];
const mcpCalls = (first, call) => [
  `        first = await client.call_tool(${first})`,
  "        print(first.content[0].text)",
  `        result = await client.call_tool(${python(call.tool)}, ${python(call.args)})`,
  "        print(result.content[-1].text)",
];

function mcp(plan) {
  const { name, reset, call, needsKey } = plan;
  if (hasOptions(reset)) return boundMcp(plan);
  const body = lines(
    `    url = ${python(addresses(name).mcp)}`,
    needsKey ? [...httpClient(true), `    async with http, ${MCP_WITH_HTTP}`] : "    async with Client(url) as client:",
    mcpCalls(`"new_episode", ${python(reset.fields)}`, call),
  );
  return mcpProgram(body, needsKey, needsKey);
}

/** An MCP session starts an episode without options. If options are required, it joins a native session instead. */
function boundMcp({ name, reset, call, needsKey }) {
  const body = lines(
    httpClient(needsKey),
    `    sessions = ${python(`${SERVICE_URL}/v1/sessions`)}`,
    `    made = await http.post(sessions, json=${python({ env: name, ...nested(reset) })})`,
    '    session_id = made.raise_for_status().json()["session_id"]',
    `    url = ${python(`${addresses(name).openenv}/sessions/`)} + session_id + "/mcp"`,
    `    async with ${MCP_WITH_HTTP}`,
    mcpCalls('"observe"', call),
    '    await http.delete(sessions + "/" + session_id)',
    "    await http.aclose()",
  );
  return mcpProgram(body, true, needsKey);
}

/** Each `write` takes the environment's `name`, a `reset` and a `call` (see first_action.js), and `needsKey`. */
export const CLIENTS = {
  curl: { title: "curl", write: curl, needs: "Paste it into a shell such as bash or zsh." },
  client: { title: "Python", write: client, needs: "It uses our own client, from the `envhost` package." },
  openenv: { title: "OpenEnv", write: openenv, needs: "It needs `pip install openenv`, version 0.10 or later." },
  mcp: { title: "MCP", write: mcp, needs: "It needs `pip install mcp`, version 2 or later." },
};

/** A first example for a new key: play a step of `plan` or, if there is no environment, show the key's owner. */
export function keyExample(key, plan) {
  const use = plan ? curl({ ...plan, needsKey: true }) : `${curlCommand(true)} ${shell(`${SERVICE_URL}/v1/me`)}`;
  return lines(`export ENVHOST_API_KEY=${shell(key)}`, use);
}
