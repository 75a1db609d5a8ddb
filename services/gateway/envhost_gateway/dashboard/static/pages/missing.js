// An address under /ui that has no page. The template says so.

import { start } from "../shell.js";

start(() => {});
