"""Finds the passwords of known command-line tools in text: a command, a script, or prose.

The text is not parsed from its start, since it need not be shell at all. It is split into words
from each tool's name on, which also reaches commands inside `ssh host "..."` and escaped JSON.
"""

from collections.abc import Iterator
from typing import NamedTuple

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets import clients
from playhead_exporter.redact.secrets.clients import NAMING_OPTIONS, TOOLS, CliTool
from playhead_exporter.redact.secrets.values import COMMON_WORDS

_Span = tuple[int, int]

_OPTION = Pattern(r"-(?<=[\s'\"]-)[-A-Za-z]")
_WITHOUT_OPTIONS = ("passwd", "rabbitmqctl", "xfreerdp")
SHELL_CUES = (" -", "\t-", "'-", '"-', *_WITHOUT_OPTIONS)

_NAME_CHARACTERS = bytes(
    code if chr(code).isalnum() or chr(code) in "_-" else ord(" ") for code in range(256)
)
_NAMES = frozenset(name.encode() for name in TOOLS)
_PATH_BEFORE = Pattern(r"(?:[\w.-]*[/\\])?\Z")
_NAME_END = Pattern(r"(?:\.exe)?(?:(?P<listed>\\*['\"](?=,))|(?![\w./:=@-]))")

# Between two words: spaces, continued lines, and redirections such as `2>/dev/null`.
_GAP = Pattern(
    r"(?:[ \t]|\\\r?\n|\\\\\\n|(?<=[ \t])(?:\d?>>?&?|<(?= )) ?[\w./~-]{1,200}+(?=[ \t]))++"
)
_BARE = Pattern(
    r"(?:[^\s'\"`;&|<>()\\$]++|\$\([^()\n]{0,200}+\)|\$|&(?=\w{1,40}=)|\\[^nrt'\"\\\r\n]|\\\\(?![\\'\"]))++"
)
_QUOTE = Pattern(r"(\\{0,7})(['\"])")
# The rest of a quoted string, by the number of backslashes before its quote, and that quote.
_QUOTED = {
    (escapes, mark): Pattern(rf"(?s)(.{{0,2000}}?)(?<!\\)\\{{{escapes}}}{mark}")
    for escapes in (0, 1, 3, 7)
    for mark in "'\""
}
_ITEM_GAP = Pattern(r",(?:\s|\\n)*+")
_REDIRECTION = Pattern(r"[ \t]*+<<<[ \t]*+")
_HERE_DOCUMENT = Pattern(
    r"(?s)[ \t]*+<<-? ?['\"]?(\w{1,20})['\"]?\r?\n(.{1,2000}?)\r?\n\s{0,20}\1\b"
)
_PIPE = Pattern(r"[ \t]*+\|(?!\|)")
_PRINTER = Pattern(r"(?:echo|printf)(?= )")
_PRINTED_LINE = Pattern(r"(?:(?!\\+n)[^\n])++")
_PRINTER_OPTION = Pattern(r"-[neE]+|(?:%s|\\+n)+")
_LOOK_BACK = 200
_MAX_WORDS = 100


class _Word(NamedTuple):
    text: str
    """The shell word without its quotes."""
    parts: list[_Span]
    """The spans of the original text that make up `text`."""
    end: int
    is_quoted: bool

    def span(self, start: int, end: int) -> _Span:
        """Convert a range in the unquoted word to the matching range in the original text."""
        return self._position(start), self._position(end - 1) + 1

    def _position(self, index: int) -> int:
        for start, end in self.parts:
            if index < end - start:
                break
            index -= end - start
        return start + index


def find_in_shell(text: str, lower: str) -> Iterator[_Span]:
    """Yield (start, end) of each password in a command in `text`. `lower` is `text` lower-cased."""
    if not (present := _tools_named(text, lower)):
        return
    names = _only_names(text)
    readers: list[tuple[int, CliTool]] = []
    for name in sorted(present):
        tool, seen = TOOLS[name.decode()], set[int]()
        for start, end in _places(name, names):
            if (words := _arguments(text, start, end, seen)) is None:
                continue
            arguments = [word.text for word in words]
            for number, left, right in clients.passwords_in(tool, arguments):
                if words[number].is_quoted or arguments[number] not in COMMON_WORDS:
                    yield words[number].span(left, right)
            if clients.reads_a_password(tool, arguments):
                readers.append((start, tool))
                yield from _here_string(text, words[-1].end if words else end, tool)
    for start, tool in readers:
        yield from _piped(text, start, tool)


def _tools_named(text: str, lower: str) -> set[bytes]:
    """Return the known tools named in the text. For speed, most are sought only near an option."""
    present = {name.encode() for name in _WITHOUT_OPTIONS if name in lower}
    if b"passwd" in present:
        present.update(name for name in _NAMES if name.endswith(b"passwd"))
    position = 0
    while "-" in text and (option := _OPTION.re.search(text, position)):
        position = option.start() + _LOOK_BACK
        around = text[max(0, option.start() - _LOOK_BACK) : position]
        present |= _NAMES.intersection(_only_names(around).split())
    return present


def _only_names(text: str) -> bytes:
    """Replace each character that cannot be in a tool's name with a space."""
    return text.replace("\\n", "  ").encode("ascii", "replace").translate(_NAME_CHARACTERS)


def _places(name: bytes, names: bytes) -> Iterator[_Span]:
    padded, wanted, start = b" %b " % names, b" %b " % name, -1
    while (start := padded.find(wanted, start + 1)) >= 0:
        yield start, start + len(name)


def _arguments(text: str, start: int, end: int, seen: set[int]) -> list[_Word] | None:
    """Return the words after a tool's name, or None if the name means something else here."""
    ending = _NAME_END.re.match(text, end)
    if not ending or start in seen:  # The same command has been read from an earlier word on.
        return None
    before = text[max(0, start - 16) : start]
    if before.endswith(("/", "\\")):
        folder = _PATH_BEFORE.re.findall(before)[0]
        if not clients.program_name(folder + text[start : ending.end()]):
            return None
    elif before.rstrip().endswith(NAMING_OPTIONS):
        return None
    return _words(text, ending.end(), _ITEM_GAP if ending["listed"] else _GAP, seen)


def _words(text: str, position: int, gap: Pattern, seen: set[int]) -> list[_Word]:
    """Return the words up to the end of a command, or to a position in `seen` (read before)."""
    words: list[_Word] = []
    while len(words) < _MAX_WORDS and (space := gap.re.match(text, position)):
        read = _item if gap is _ITEM_GAP else _word
        if space.end() in seen or not (word := read(text, space.end())):
            break
        is_value = words[-1].text.startswith("-") if words else word.text == "a"  # 7z a
        if not (word.is_quoted or is_value) and _ends_command(word.text):
            break
        seen.add(space.end())
        words.append(word)
        position = word.end
    return words


def _ends_command(word: str) -> bool:
    """Whether a word starts a comment, or shows that a sentence continues after the command."""
    return word.startswith("#") or word in COMMON_WORDS


def _word(text: str, position: int) -> _Word | None:
    parts: list[_Span] = []
    is_quoted, start = False, position
    while len(parts) < _MAX_WORDS:
        if bare := _BARE.re.match(text, position):
            parts.append(bare.span())
            position = bare.end()
        quote = _QUOTE.re.match(text, position)
        if not quote or (position > start and _closes(text, position, quote[0])):
            break
        if not (quoted := _item(text, position)):
            break
        parts += quoted.parts
        position, is_quoted = quoted.end, True
    if not parts:
        return None
    return _Word("".join(text[left:right] for left, right in parts), parts, position, is_quoted)


def _item(text: str, position: int) -> _Word | None:
    """Read a word that is a single quoted string, such as an item of `['mysql', '-psecret']`."""
    quote = _QUOTE.re.match(text, position)
    quoted = _QUOTED.get((len(quote[1]), quote[2])) if quote else None
    inside = quoted.re.match(text, quote.end()) if quote and quoted else None
    return _Word(inside[1], [inside.span(1)], inside.end(), True) if inside else None


def _closes(text: str, position: int, mark: str) -> bool:
    """Whether a quote inside a word closes a string that holds the whole command."""
    after = text[position + len(mark) : position + len(mark) + 1]
    if after.isspace() or not after:
        return True
    line = text[max(0, position - _LOOK_BACK) : position].rpartition("\n")[2]
    return after in ",;.)]}\\\"'`" and line.count(mark) % 2 == 1


def _here_string(text: str, end: int, tool: CliTool) -> Iterator[_Span]:
    """Yield the passwords in a here-string (`sudo -S true <<< secret`) or a here-document."""
    if (arrow := _REDIRECTION.re.match(text, end)) and (word := _word(text, arrow.end())):
        yield from _in_lines(word, tool)
    elif tool.reads_all and (lines := _HERE_DOCUMENT.re.match(text, end)):
        yield from _in_lines(_Word(lines[2], [lines.span(2)], lines.end(), True), tool)


def _piped(text: str, start: int, tool: CliTool) -> Iterator[_Span]:
    """Yield the passwords that `echo` or `printf` pipes to the tool whose name is at `start`."""
    earliest = max(0, start - _LOOK_BACK)
    if (pipe := text.rfind("|", earliest, start)) < 0:
        return
    if any(mark in text[pipe:start] for mark in ";&\n"):
        return
    for printer in list(_PRINTER.re.finditer(text, earliest, pipe))[-1:]:
        words = _words(text, printer.end(), _GAP, set())
        if words and (bar := _PIPE.re.match(text, words[-1].end)) and bar.end() == pipe + 1:
            for word in words:
                if not _PRINTER_OPTION.re.fullmatch(word.text):
                    yield from _in_lines(word, tool)


def _in_lines(word: _Word, tool: CliTool) -> Iterator[_Span]:
    for line in _PRINTED_LINE.re.finditer(word.text):
        # After the first, a line begins with what is left of the `\n` before it.
        first = line.start() + (word.text[line.start() - 1 : line.start() + 1] == "\\n")
        for start, end in clients.password_in(tool.line, word.text[: line.end()], first):
            yield word.span(start, end)
