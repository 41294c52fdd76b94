// Calls a JavaScript or TypeScript candidate of a problem with a signature. This file is valid in both languages.
// `rules::calls::tokens` describes the input and the output.
(() => {
  const fs = require("fs");
  const signature = JSON.parse(`@SIGNATURE@`);
  const tokens = fs.readFileSync(0, "latin1").split(" ");
  const result = fs.openSync("@RESULT@", "w");
  Error.stackTraceLimit = 3;
  let position = 0, output = [];
  class Invalid extends Error {}

  globalThis.ListNode = function ListNode(val, next) {
    this.val = val === undefined ? 0 : val;
    this.next = next === undefined ? null : next;
  };
  globalThis.TreeNode = function TreeNode(val, left, right) {
    this.val = val === undefined ? 0 : val;
    this.left = left === undefined ? null : left;
    this.right = right === undefined ? null : right;
  };

  function read(kind) {
    const token = tokens[position++];
    if (kind.startsWith("list[")) {
      const item = kind.slice(5, -1), items = [];
      for (let left = Number(token); left > 0; left--) items.push(read(item));
      return items;
    }
    switch (kind) {
      // A number could not hold a larger long exactly.
      case "long": return Number.isSafeInteger(Number(token)) ? Number(token) : BigInt(token);
      case "bool": return token === "1";
      case "char": return String.fromCharCode(Number(token));
      case "string": return Buffer.from(token.slice(1), "hex").toString();
      case "ListNode": {
        const before = { next: null };
        for (let left = Number(token), last = before; left > 0; left--) last = last.next = new own.ListNode(read("int"));
        return before.next;
      }
      case "TreeNode": {
        if (token === "n") return null;
        const node = new own.TreeNode(Number(token));
        node.left = read(kind);
        node.right = read(kind);
        return node;
      }
      default: return Number(token);
    }
  }

  function write(kind, value, above) {
    if (kind.startsWith("list[") && (Array.isArray(value) || ArrayBuffer.isView(value))) {
      const item = kind.slice(5, -1);
      output.push(value.length);
      for (const each of value) write(item, each, above);
    } else if (kind === "ListNode" && (value == null || typeof value === "object" && "next" in value)) {
      const seen = new Set();
      for (let node = value; node != null; node = node.next) {
        if (seen.has(node)) throw new Invalid("a list with a cycle");
        seen.add(node);
      }
      write("list[int]", Array.from(seen, (node) => node.val), above);
    } else if (kind === "TreeNode" && value == null) {
      output.push("n");
    } else if (kind === "TreeNode" && typeof value === "object" && "left" in value) {
      // A subtree may appear twice, but not below itself.
      if (above.has(value)) throw new Invalid("a tree with a cycle");
      above.add(value);
      write("int", value.val, above);
      write(kind, value.left, above);
      write(kind, value.right, above);
      above.delete(value);
    } else if ((kind === "int" || kind === "long") && (typeof value === "bigint" || Number.isInteger(value))) {
      output.push(Number.isSafeInteger(value) ? value : BigInt(value));
    } else if (kind === "float" && typeof value === "number") {
      output.push(value);
    } else if (kind === "bool" && [true, false, 1, 0].includes(value)) {
      output.push(Number(value));
    } else if (kind === "char" && typeof value === "string" && value.length === 1) {
      output.push(value.charCodeAt(0));
    } else if (kind === "string" && typeof value === "string") {
      output.push("x" + Buffer.from(value).toString("hex"));
    } else {
      throw new Invalid(`${require("util").inspect(value).slice(0, 60)}, which is not of the type ${kind}`);
    }
  }

  // The candidate runs as the body of a function, as any module does. That function ends by returning what it defines.
  const { entry, methods } = signature, filename = __dirname + "/solution.js", exported = { exports: {} };
  const found = [entry.name, "Solution", "ListNode", "TreeNode"].map((name) => `${name}: typeof ${name} === "function" ? ${name} : undefined`);
  const source = `${fs.readFileSync(filename, "utf8").replace(/^#!/, "//")}\n;return { ${found.join(", ")} };`;
  const body = require("vm").compileFunction(source, ["exports", "require", "module"], { filename });
  const own = body(exported.exports, require, exported);

  function run() {
    const solution = own.Solution && !methods.length ? new own.Solution() : {};
    const target = solution[entry.name] ?? own[entry.name] ?? exported.exports[entry.name];
    if (!target) throw new ReferenceError(`${entry.name} is not defined`);
    const values = entry.parameters.map(read);
    const returned = methods.length ? new target(...values) : target.apply(solution, values);
    if (entry.returns) write(entry.returns, returned, new Set());
    if (signature.result_in !== null) write(entry.parameters[signature.result_in], values[signature.result_in], new Set());
    for (let left = methods.length ? read("int") : 0; left > 0; left--) {
      const method = methods[read("int")], value = returned[method.name](...method.parameters.map(read));
      if (method.returns) write(method.returns, value, new Set());
    }
  }

  try {
    run();
  } catch (error) {
    if (!(error instanceof Invalid)) throw error;
    output = ["!", "x" + Buffer.from(error.message).toString("hex")];
  }
  fs.writeFileSync(result, output.join(" ") + " end");
})();
