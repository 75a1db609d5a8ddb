// Colours one line of code. A construct that spans lines, such as a block comment, is left plain.

import { h } from "../dom.js";

/** A longer line is left plain, because the time that a pattern takes can grow with the square of the length. */
const LONGEST_LINE = 2000;

const STRING = /"(?:[^"\\]|\\.)*"|(?<!\w)'(?:[^'\\]|\\.)*'/;
const CONSTANT = /(?<![\w./-])(?:-?\d+(?:\.\d+)?|[Tt]rue|[Ff]alse|null|None)(?![\w./-])/;

const HASH_COMMENT = /(?<!\S)#.*/;
const SLASH_COMMENT = /(?<!\S)\/\/.*|\/\*.*?\*\//;
const MARKUP_COMMENT = /<!--.*?-->/;

const KEY = /(?:"(?:[^"\\]|\\.)*"|(?<![\w./-])[\w./-]+)(?=\s*:(?!\S))/;
const SETTING = /^\s*(?:\[.*\]|[\w.-]+(?=\s*=))/;
const TAG = /<\/?[\w:-]+/;
const words = (list) => new RegExp(`\\b(?:${list.split(" ").join("|")})\\b`);
const KEYWORD = words(
  "async await break case catch class const continue def do done elif else esac except export fi fn for from func " +
    "function if import in let new package return struct switch then try var while with",
);
const SQL_KEYWORDS = "and as by create delete from group insert into join on or order select set table update where";

/** Each language's pattern for a comment, and its pattern for a key or a keyword. */
const LANGUAGES = new Map([
  ["json", [SLASH_COMMENT, /"(?:[^"\\]|\\.)*"(?=\s*:)/]],
  ["yaml", [HASH_COMMENT, KEY]],
  ["toml", [HASH_COMMENT, SETTING]],
  ["ini", [/^\s*[#;].*/, SETTING]],
  ["dockerfile", [/^\s*#.*/, /^\s*[A-Z]+(?!\S)/]],
  ["nginx", [HASH_COMMENT, /^\s*\w+/]],
  ["css", [SLASH_COMMENT, KEY]],
  ["html", [MARKUP_COMMENT, TAG]],
  ["xml", [MARKUP_COMMENT, TAG]],
  ["markdown", [MARKUP_COMMENT, /^#+ .*/]],
  ["sql", [/--.*/, words(`${SQL_KEYWORDS} ${SQL_KEYWORDS.toUpperCase()}`)]],
  ...["python", "sh"].map((name) => [name, [HASH_COMMENT, KEYWORD]]),
  ...["c_cpp", "golang", "java", "javascript", "rust", "typescript"].map((name) => [name, [SLASH_COMMENT, KEYWORD]]),
]);

/** Return a function that turns a line into text and `span` elements. An unknown language is left plain. */
export function highlighter(language) {
  if (!LANGUAGES.has(language)) return (line) => [line];
  const [comment, keyword] = LANGUAGES.get(language);
  const kinds = Object.entries({ comment, keyword, string: STRING, constant: CONSTANT });
  const token = new RegExp(kinds.map(([kind, pattern]) => `(?<${kind}>${pattern.source})`).join("|"), "g");
  return (line) => {
    const parts = [];
    let end = 0;
    for (const match of line.length > LONGEST_LINE ? [] : line.matchAll(token)) {
      const [kind] = kinds.find(([name]) => match.groups[name] !== undefined);
      parts.push(line.slice(end, match.index), h("span", { class: `code-${kind}` }, match[0]));
      end = match.index + match[0].length;
    }
    return [...parts, line.slice(end)];
  };
}
