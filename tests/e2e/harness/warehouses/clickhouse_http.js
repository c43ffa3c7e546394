// ClickHouse's real engine (chdb) behind a stand-in for its HTTP interface, which chdb lacks.
// Usage: node clickhouse_http.js FOLDER CHDB_PACKAGE
//
// As on a server, statements run side by side, each with the settings in its own URL, and go on when their client
// leaves. One whose query id is in use is refused with code 216. There are no logins.
const fs = require("fs");
const http = require("http");
const os = require("os");
const path = require("path");
const { Session } = require(process.argv[3]);

const folder = path.resolve(process.argv[2]);
const NOT_SETTINGS = ["query", "query_id", "default_format", "wait_end_of_query"];
const idle = new Map(); // sessions, by the statement that gave them their settings
const running = new Set(); // query ids
let spools = 0;

async function inSession(parameters, work) {
  const settings = [...new Map(parameters)].filter(([name]) => !NOT_SETTINGS.includes(name));
  const set = settings.map(([name, value]) => `${name} = '${value}'`).join(", ");
  if (!idle.has(set)) idle.set(set, []);
  let session = idle.get(set).pop();
  if (!session) {
    session = new Session(path.join(folder, "db"));
    if (set) await session.queryAsync(`SET ${set}`);
  }
  try {
    return await work(session);
  } finally {
    idle.get(set).push(session);
  }
}

async function execute(parameters, body) {
  const format = parameters.get("default_format") ?? "TabSeparated";
  const ask = async (sql) => (await inSession(parameters, (session) => session.queryAsync(sql, { format }))).bytes();
  const sql = parameters.get("query");
  if (!sql) return ask(body.toString());
  // The engine takes binary rows only from a file.
  const spool = path.join(folder, `body${spools++}.bin`);
  fs.writeFileSync(spool, body);
  try {
    return await ask(sql.includes(" FROM input(")
      ? sql.replace(" FROM input(", ` FROM file('${spool}', RowBinary, `).replace(/ FORMAT RowBinary$/, "")
      : sql.replace(/ FORMAT RowBinary$/, ` FROM INFILE '${spool}'$&`));
  } finally {
    fs.rmSync(spool);
  }
}

async function run(parameters, body) {
  const id = parameters.get("query_id") || Symbol();
  if (running.has(id) && new Map(parameters).get("replace_running_query") === "1")
    throw new Error("Code: 48. DB::Exception: A server would cancel the running query here. The stand-in cannot. (NOT_IMPLEMENTED)");
  if (running.has(id))
    throw new Error(`Code: 216. DB::Exception: Query with id = ${id} is already running. (QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING)`);
  running.add(id);
  try {
    return await execute(parameters, body);
  } finally {
    running.delete(id);
  }
}

const server = http.createServer({ maxHeaderSize: 1 << 20, keepAliveTimeout: 600_000 }, (request, reply) => {
  const parts = [];
  reply.setHeader("X-ClickHouse-Server-Display-Name", os.hostname());
  request.on("data", (part) => parts.push(part));
  request.on("end", () => run(new URL(request.url, "http://x").searchParams, Buffer.concat(parts)).then(
    (rows) => reply.end(rows),
    (error) => {
      console.error(error.message);
      reply.writeHead(500).end(error.message);
    },
  ));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
