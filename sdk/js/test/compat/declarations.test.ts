// Has the TypeScript compiler compare today's declarations with those of the last release. `make breaking` builds both.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import ts from "typescript";

const today = fileURLToPath(new URL("../..", import.meta.url));
const release = join(execFileSync(join(today, "../../hack/release.sh"), { encoding: "utf8" }).trim(), "sdk/js");

/** The declaration file of each entry point of a package. */
function entryPoints(dir: string): Map<string, string> {
  const manifest = JSON.parse(readFileSync(join(dir, "package.json"), "utf8")) as { exports: Record<string, string> };
  return new Map(Object.entries(manifest.exports).map(([name, js]) => [name, join(dir, js.replace(/\.js$/, ".d.ts"))]));
}

/** A program that compiles only if today's module can stand in for the released one. */
function substitution(released: string, current: string): string {
  const specifier = (file: string): string => JSON.stringify(file.replace(/\.d\.ts$/, ".js"));
  return `
    import * as released from ${specifier(released)};
    import * as today from ${specifier(current)};

    // The compiler lets a method or constructor narrow its parameters, but not a plain function type.
    type Strict<F> = F extends (...args: infer A) => infer R ? (...args: A) => R : F;
    type Members<T> = { [K in keyof T]: K extends "prototype" ? Members<T[K]> : Strict<T[K]> };
    type Constructor<T> = T extends new (...args: infer A) => infer I ? new (...args: A) => I : unknown;
    type Exports<M> = { [K in keyof M]: Strict<M[K]> & Members<M[K]> & Constructor<M[K]> };

    export const substitute: Exports<typeof released> = today;`;
}

function compile(source: string): ts.Program {
  const main = join(today, "substitution.ts");
  const options: ts.CompilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2022,
    skipLibCheck: true,
    noEmit: true,
  };
  const host = ts.createCompilerHost(options);
  // Private fields are removed, since a class that has them matches only itself.
  host.readFile = (file) => (file === main ? source : ts.sys.readFile(file)?.replaceAll("#private;", ""));
  return ts.createProgram([main], options, host);
}

/**
 * Every name that a module exports, down to fields, parameters' fields and the strings that they can hold, as in
 * `Client.subscribe(1).recovery="latest"`. Substitution alone would miss a type or an optional field that has gone.
 */
function names(program: ts.Program, file: string): Set<string> {
  const checker = program.getTypeChecker();
  const found = new Set<string>();
  const isOurs = (declaration: ts.Node | undefined): boolean =>
    declaration !== undefined && !declaration.getSourceFile().fileName.includes("/node_modules/");

  function visit(path: string, type: ts.Type, parents: ts.Type[]): void {
    found.add(path);
    if (parents.includes(type)) return;
    const descend = (suffix: string, inner: ts.Type): void => visit(path + suffix, inner, [...parents, type]);
    if (type.isStringLiteral()) found.add(`${path}="${type.value}"`);
    if (type.isUnion()) for (const member of type.types) descend("", member);
    for (const property of type.getProperties()) {
      if (isOurs(property.declarations?.[0])) descend(`.${property.name}`, checker.getTypeOfSymbol(property));
    }
    for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
      signature.parameters.forEach((parameter, i) => descend(`(${i})`, checker.getTypeOfSymbol(parameter)));
    }
  }

  const source = program.getSourceFile(file);
  const module = source && checker.getSymbolAtLocation(source);
  assert.ok(module, `${file} is not built`);
  for (const exported of checker.getExportsOfModule(module)) {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    if (symbol.flags & ts.SymbolFlags.Type) visit(exported.name, checker.getDeclaredTypeOfSymbol(symbol), []);
    if (symbol.flags & ts.SymbolFlags.Value) visit(`typeof ${exported.name}`, checker.getTypeOfSymbol(symbol), []);
  }
  return found;
}

for (const [entry, released] of entryPoints(release)) {
  test(`a program written for the released entry point "${entry}" still compiles`, () => {
    const current = entryPoints(today).get(entry);
    assert.ok(current, "the entry point has gone");
    const program = compile(substitution(released, current));
    const kept = names(program, current);
    const gone = [...names(program, released)].filter((name) => !kept.has(name));
    const errors = ts.getPreEmitDiagnostics(program).map((d) => ts.flattenDiagnosticMessageText(d.messageText, "\n"));
    assert.deepEqual({ gone, errors }, { gone: [], errors: [] });
  });
}
