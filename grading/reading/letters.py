"""Which lettered option an answer chose."""

import re
import unicodedata
from functools import reduce

from ..base import InvalidAnswer
from .markup import BOX_CLOSES, BOX_OPENS, unwrapped
from .wording import (
    ANSWER,
    DENIAL,
    IS,
    LINK,
    MAX_STATEMENTS,
    OR,
    WORD_CHARACTER,
    any_of,
    clause_after,
    is_doubted,
    is_doubted_at,
    last_statements,
)

_OPTION = any_of(
    "option, choice, letter, buchstabe, opción, opção, opzione, alternativa, letra, lettre, вариант",
    "选项 選項 選択肢 보기",
)
_CORRECT = any_of(
    r"correct\w?, right, best, richtig\w?, korrekt\w?, bonne, corret\w{1,2}, giusta, верн\w{1,2}, правильн\w{1,2}",
    "正确 正確 正しい 对的 맞",
)
_AND = any_of("and, und, et, y, e, и", "和 与 與 及 と 와 과")
_EDGE = rf"[{WORD_CHARACTER}_'’°-]"
_FOLLOWS_A_LETTER = r"(?:is|was|or|and|because|since|as|would|seems|ist|est|es|é|è|oder|und|ou)\b"
# "I" is a word before another word, and so are "A", "O", "U" and "Y" at the start of a sentence.
_A_WORD = rf"(?:I|(?<![a-zé,是] )[AOUY]) (?!{_FOLLOWS_A_LETTER})[a-zà-ÿ]|I would"
_CAPITAL = rf"(?<!{_EDGE})(?!{_A_WORD})[A-Z](?!{_EDGE}|\.[A-Za-z]|\+\+|#)"
_SMALL = rf"(?<!{_EDGE})[a-z](?=[)\]}}{BOX_CLOSES}]|[.。]? ?$)"
_LEAD = rf"[\s(\[{{「【>:#-]{{0,8}}(?:(?:the|la|a|die|l') ?)??(?:{_OPTION} ?\(?)?"
_LETTER = rf"(?P<letter>{_CAPITAL}|{_SMALL})"

_PICKS = any_of("I(?:'d|'ll| would| will)? (?:choose|pick|select|go with)", "[选選](?![项項択])[择擇]?")
_BEST_OPTION = rf"(?:{_CORRECT}|(?i:my|final)) (?:{_OPTION}|(?i:one))|{_OPTION} {_CORRECT}|{_CORRECT}的?{_OPTION}"
_DECLARED = re.compile(rf"(?:(?:{ANSWER}|{_BEST_OPTION}){LINK}|{_PICKS}|{BOX_OPENS}){_LEAD}{_LETTER}", re.MULTILINE)
_BEFORE_A_CHOICE = re.compile(rf"(?:(?:{ANSWER}|{_BEST_OPTION}){LINK}|{_PICKS})\s{{0,8}}(?=[A-Z])")
_WITH_ITS_VALUE = re.compile(rf"{ANSWER}{LINK} ?([A-J]) ?= ?-?\d[\d.,/]*%?\.? ?$", re.MULTILINE)
_AFFIRMED = re.compile(
    rf"(?P<letter>{_CAPITAL})\)? ?[项項]? ?(?:{IS}|[が가이])? ?(?:(?:the|die|la|a) )?(?:(?:most|only) )?"
    rf"(?:{_CORRECT}|{ANSWER}(?!{LINK}))"
)
_CONCLUDED = re.compile(rf"{any_of('so, therefore, thus, hence')},? (?:it is |it's )?{_LEAD}({_CAPITAL})[).]{{0,2}}\Z")
_ALONE = re.compile(rf"(?:{_OPTION} ?)?[(\[{{']{{0,2}}([A-Za-z])[)\]}}'.。:!]{{0,3}}")
_LABEL = re.compile(r"^\(?([A-Za-z])(?:[).:]\s|[).、](?=[^\x00-\u052f]))", re.MULTILINE)
_NAMES_A_THING = any_of("vitamine?, type, plan, group, hepatitis, point, figure", "维生素 ビタミン 비타민")
_MENTION = re.compile(rf"(?:{_NAMES_A_THING} ?|\d |(?i:\bnot) \(?)[A-Z]\b|({_CAPITAL})(?! ?=)")

_CLOSED = rf"[)\]{BOX_CLOSES}]{{0,2}}"
_ANOTHER = rf" ?(?:(?:maybe|perhaps|possibly) )?{BOX_OPENS}?\(?(?:{_OPTION} ?)?(?:[A-Z](?!{_EDGE})|{_SMALL}){_CLOSED}"
# After a comma or "and", a letter with a statement of its own is no second choice: "B, and C is a trap".
_is_hedge = re.compile(
    rf"{_CLOSED}(?:,? ?\(?(?:{OR}|[/&+、]){_ANOTHER}"
    rf"|(?:[,;]| |,? ?{_AND}){_ANOTHER}(?= ?(?:$|[.,;。(]|{OR}|{_AND}|are\b|both\b|都|均|です|입니다))"
    rf"|[^\n.]{{1,60}} {OR} \(?[A-Z]\))",
    re.MULTILINE,
).match
_is_taken_back = re.compile(rf"{_CLOSED}(?:\?| {IS} {DENIAL}|[가이] ?아[니닙]|では(?:ない|ありま))").match
_starts_a_list = re.compile(r"[).:][^\n]{0,300}\s{1,9}[-(]{0,2} ?[Bb][).:]").match
_ends_in_a_letter = re.compile(rf"(?<!{_EDGE})[A-Z]\)?,? ?(?:{OR}|{_AND}|[/&、]) ?\(?\Z").search

# Capitals that belong to a formula or to an option's own words are hidden, so that none is read as the choice.
_IN_A_FORMULA = (
    r"[A-Z](?= ?(?:=(?!>)|[≈≤≥^×·∝{]|[<>+] ?\d|\\(?:approx|times|cdot|[lg]eq?|propto|frac|sqrt|sin|cos)\b)"
    r"|\([A-Za-z0-9][|,) ^]|/\d)|(?<=\b[A-Z] = )[A-Z]\b"
    rf"|(?<={BOX_OPENS})[A-Z](?= ?- ?\d+{BOX_CLOSES})"
)
_SPECIES = r"(?:coli|aureus|elegans|difficile|pylori|albicans|cerevisiae|sapiens|rex|[a-z]{3,}(?:ae|ii|ensis|osa|ilis))"
_IN_A_NAME = (
    rf"[A-Z](?=\. {_SPECIES}\b| (?:cells?|lymphocytes?|major|minor|sharp|flat|waves?|vitamins?|rays?)\b)"
    r"|I(?=,? (?:and |& |or )?(?:II|III|IV)\b)"
)
_OTHER_CAPITAL = re.compile(rf"(?<![\w'’°-])(?:(?<![Oo]ption )(?<![Cc]hoice )(?:{_IN_A_FORMULA})|{_IN_A_NAME})")
# "(C) A and B": the label is closed, and the rest is what the option says.
_LABEL_OF_LETTERS = re.compile(
    r"(?<=[A-Z]\))(?= [A-Z](?:,| and| &| or) [A-Z]\b(?!\)))|(?<=\b[A-Z])(?= \([A-Z] (?:and|&) [A-Z]\))"
)
_WORDS_THEN_LABEL = re.compile(
    r"(?P<first>[A-Z])(?P<words>[.,]? [^()\n;:]{1,50}?),? \((?P<option>(?i:option|choice|answer) )?(?P<label>[A-J])\)"
    r"(?= ?(?:[.,;!]|$))",
    re.MULTILINE,
)
_compares = re.compile(
    r"\b(?:than|unlike|instead|as|because|since|but|while|is|are|or)\b|\b(?:and|of|to|with|over|in|option|choice)\Z"
    r"|[a-z]{2}\. "
).search


def letter_alone(text: str) -> str | None:
    match = _ALONE.fullmatch(text.strip())
    return match[1].upper() if match else None


def chosen_letter(answer: str, reads_any_capital: bool = False) -> str:
    """The plainest statement of a choice wins. An answer that hedges has made none."""
    text = re.sub(r"[*$]|(?<![^\W_])_|_(?![^\W_])", "", unwrapped(unicodedata.normalize("NFKC", answer))).strip()
    valued = set()
    if not reads_any_capital:  # which version 2 of the rules did
        valued = _with_its_value(text)
        starts = [found.end() for found in last_statements(_BEFORE_A_CHOICE, text)]
        text = reduce(_with_label_first, reversed([0, *starts]), text)
        text = _OTHER_CAPITAL.sub(lambda found: found[0].lower() * 2, _LABEL_OF_LETTERS.sub(" —", text))
    letters = _declared(text) or _on_its_own(text) or _labelled_or_affirmed(text) or _mentioned(text) or valued
    if len(letters) != 1:
        raise InvalidAnswer("more than one choice" if letters else "no choice")
    return letters.pop().upper()


def _with_label_first(text: str, start: int) -> str:
    """Where an answer starts at `start` with an option's words and ends in its label, only the label is kept."""
    found = _WORDS_THEN_LABEL.match(text, start)
    if not found or is_doubted(found["words"]) or _compares(found["words"]):
        return text
    words, label = found["words"], f"({found['label']})"
    could_be_a_label = words[0] in ".," and not _OTHER_CAPITAL.match(found[0]) and not re.match(r"\. [A-Z]\. ", words)
    if could_be_a_label and not found["option"]:
        if any(word[0].upper() == found["label"] for word in words[1:].split()):  # "B. Carbon (C)"
            return text
        label = f"({found['first']}) or {label}" if found["first"] != found["label"] else label
    return text[:start] + label + text[found.end() :]


def _declared(text: str) -> set[str]:
    for found in reversed(last_statements(_DECLARED, text)):
        end = found.end()
        is_a_heading = "\n" in found[0] and _starts_a_list(text, end)
        if is_a_heading or _is_taken_back(text, end):
            continue
        if found[0][0] == BOX_OPENS or not is_doubted_at(text, found.start()):
            is_second = _ends_in_a_letter(text[max(0, found.start() - 12) : found.start()].replace(BOX_CLOSES, ""))
            if _is_hedge(text, end) or is_second:
                raise InvalidAnswer("more than one choice")
            return {found["letter"]}
    return set()


def _with_its_value(text: str) -> set[str]:
    """As in "Answer: B = 24". A unit, or another use of the letter, would make it a variable."""
    letters = {found[1] for found in last_statements(_WITH_ITS_VALUE, text) if not is_doubted_at(text, found.start())}
    return {each for each in letters if len(re.findall(rf"\b{each}\b", text)) == 1}


def _on_its_own(text: str) -> set[str]:
    lines = text.split("\n")
    for line, beside in ((lines[-1], lines[-2:-1]), (lines[0], lines[1:2])):
        if letter := letter_alone(line):
            return {letter, *filter(None, map(letter_alone, beside))}
    return set(_CONCLUDED.findall(text[-60:]))


def _labelled_or_affirmed(text: str) -> set[str]:
    labels = set()
    if (first := _LABEL.match(text)) and not _is_taken_back(text, first.end(1)):
        if _is_hedge(text, first.end(1)):
            raise InvalidAnswer("more than one choice")
        labels = {label.upper() for label in _LABEL.findall(text)}
    affirmed = set()
    for found in last_statements(_AFFIRMED, text):
        if _ends_in_a_letter(text[max(0, found.start() - 12) : found.start()]):
            raise InvalidAnswer("more than one choice")
        if not is_doubted_at(text, found.start()):
            affirmed.add(found["letter"])
    return affirmed if affirmed and len(labels) > 1 else affirmed | labels


def _mentioned(text: str) -> set[str]:
    mentions = [found for found in _MENTION.finditer(text) if found[1]]
    letters = {found[1] for found in mentions}
    if len(letters) == 1:
        for found in mentions[-MAX_STATEMENTS:]:
            after = re.sub(r"\bnot \(?[A-Z]\b", "", clause_after(text, found.end()))
            if is_doubted_at(text, found.start() - text.endswith("(", 0, found.start())) or is_doubted(after):
                return set()
    return letters
