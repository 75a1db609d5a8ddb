// Rewords the gateway's errors for a page. An error is a cause and a remedy, separated by "; ". A remedy that only a
// program can follow is replaced or removed, and a field's name is replaced by its label in the form.

import { words } from "./format.js";

const FOR_PROGRAMS = /^(GET|POST|PUT|DELETE) |^\/openapi\.json |^this route takes |\?owner=|^send one as a bearer /;
/** Matches the extra validation error which says only that a filter may also be empty. */
const MAY_BE_EMPTY = /: Input should be ''$/;
const FIELD = /^(?:(?:action|arguments|options|settings)\.)*([a-z_][\w.[\]]*): (.*)$/s;
const LINK = "Check that the link is whole.";

/** Replacements for whole messages. */
const MESSAGES = [
  [/^there is no episode ('.*'|".*");.*/s, `There is no episode $1. It may have been deleted. ${LINK}`],
  [/^there is no environment ('.*'|".*");.*/s, "This service has no environment $1. It may have been removed."],
  [/^there is no session .*/s, "This session was closed or has expired. Begin a new episode."],
  [/^(this service needs a key|the key is unknown).*/s, "This key is unknown or has been revoked."],
  [/^only an admin may do this.*/s, "This needs an admin's key."],
  [/^owner: only an admin.*/s, "Only an admin may see what belongs to another key."],
  [/^a public service (lists nothing|shows no).*/s, "A public demo shows only the episodes that you have a link to."],
  [/^an episode's id lets a visitor.*/s, "Only the tab that plays this episode can end it."],
  [/^(Not Found|Method Not Allowed): .*/s, `The service has nothing at this address. ${LINK}`],
];

/** Replacements for parts of messages, mostly from the validation libraries. */
const PHRASES = [
  [/(\.\d+)?\.literal\[.*?\]: /, ": "],
  [/^unknown query parameter /, "this page has no filter "],
  [/^fetch (its|the session's) latest result.*/, "reload the page"],
  [/: String should match pattern .*/s, ": it is not in the right form"],
  [/: Expected `str` matching regex .*/s, ": it has a character that is not allowed"],
  [/: (Input|String|List|Value) should /, ": it should "],
  [/: Field required$/, ": it is needed"],
  [/: Extra inputs are not permitted$/, ": there is no such field"],
  [/: Value error, /, ": "],
  [/(, unable to (parse|interpret) .*| after validation)/, ""],
  [/(: it should be) a valid integer(, got .*)?/, "$1 a whole number"],
  [/(: it should be) a valid boolean/, "$1 true or false"],
  [/(: it should be) a valid /, "$1 a "],
  [/: Expected `int[^`]*`(, got .*)?/, ": it should be a whole number"],
  [/: Expected `float[^`]*`(, got .*)?/, ": it should be a number"],
  [/: Expected `str[^`]*`(, got .*)?/, ": it should be a text"],
  [/(: it should be a (whole number|number|text of length)) >= /, "$1 of at least "],
  [/(: it should be a (whole number|number|text of length)) <= /, "$1 of at most "],
  [/text of length of (at \w+ \d+)/, "text of $1 characters"],
];

/** `options.fleet.0.name` as "Fleet, item 1, name". */
function fieldInWords(path) {
  const part = (name) => (/^\d+$/.test(name) ? `item ${Number(name) + 1}` : name);
  return words(path.match(/\w+/g).map(part).join(", "));
}

function sentence(clause) {
  const text = PHRASES.reduce((sofar, [found, plain]) => sofar.replace(found, plain), clause)
    .replace(FIELD, (_, path, problem) => `${fieldInWords(path)}: ${problem}`)
    .replace(/^[a-z](?=[a-z']*(\s|$))/, (first) => first.toUpperCase());
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

/** The message of an environment's failure was written by its author, and is shown unchanged. */
export function inPlainWords({ code, message }) {
  if (code.startsWith("environment_")) return message;
  const whole = MESSAGES.find(([found]) => found.test(message));
  if (whole) return message.replace(...whole);
  const [cause, ...remedies] = message.split("; ");
  const useful = remedies.filter((each) => !FOR_PROGRAMS.test(each) && !MAY_BE_EMPTY.test(each));
  return [cause, ...useful].map(sentence).join(" ");
}
