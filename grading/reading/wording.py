"""The words with which answers declare, deny and hedge, in the languages that benchmarks are most often run in."""

import re

# Of the scripts that put spaces between words. Chinese, Japanese, Korean and Thai may touch a letter or a sign.
WORD_CHARACTER = r"0-9A-Za-z\u00c0-\u024f\u0370-\u052f\u1e00-\u1eff"


def any_of(spaced: str, unspaced: str = "") -> str:
    """A pattern for whole words, given with commas between them, or for phrases that need no space around them."""
    alternatives = re.sub(r",(?!\d) ?", "|", spaced)
    words = rf"(?<![{WORD_CHARACTER}])(?i:{alternatives})(?![{WORD_CHARACTER}])"
    return f"(?:{'|'.join([words, *unspaced.split()])})"


ANSWER = any_of(
    "answer, ans, antwort, lösung, réponse, respuesta, resposta, risposta, antwoord, svar, svaret, vastaus, odpowiedź,"
    "odpověď, válasz, răspuns(?:ul)?, cevap, yanıt, jawaban(?:nya)?, jawapan, jibu, đáp án, câu trả lời, ответ,"
    "відповідь, απάντηση",
    "答案 答え 正解 正答 解答 回答 答(?=[:：]) 정답 답(?=[은:]) "
    "คำตอบ उत्तर जवाब উত্তর సమాధానం الإجابة الجواب پاسخ جواب תשובה",
)
IS = any_of(
    "is, be, was, ist, lautet, wäre, est, serait, es, sería, é, seria, è, är, er, on, jest, to, je, este, adalah, ni,"
    "là, это, είναι",
    "是 为 為 は 은 는 คือ هي هو היא है হল",
)
OR = any_of(
    "or, oder, ou, o, oppure, of, eller, lub, veya, atau, hoặc, или, або", "或者? 还是 または か 또는 혹은 หรือ أو या"
)
DENIAL = any_of(
    r"not, no, never, neither, nor, cannot, \w{2,6}n['’]t, wrong, incorrect\w{0,3}, false, fails?, too, unlikely, trap,"
    r"tempting, rules? out, ruled out, eliminat\w{1,3}, exclud\w{1,3}, reject\w{0,3}, nicht, kein\w{0,2},"
    r"falsch\w{0,2}, pas, faux, fausse, mauvaise, não, non, errad[ao], errat[ao], sbagliat[ao], fals[ao], incorret[ao],"
    r"niet, fout, inte, ikke, nie, değil\w{0,3}, yanlış\w{0,3}, bukan, tidak, salah, không, sai, не,"
    r"не(?:верн|правильн)\w{0,3}",
    "不(?!过|難|难) 错 錯 并非 排除 ない ません 間違 誤 아니 아닙 아닌 않 틀 오답 ไม่ ผิด नहीं गलत ليس خاطئ خطأ",
)
_SUPPOSING = any_of(
    "if, whether, unless, suppose, might think, may think, wenn, falls, si, если", "如果 假如 假设 若 もし 만약"
)
_TURN = any_of(
    "so, but, therefore, thus, hence, because, since, as, and, while, whereas, which, also, aber, sondern, weil, donc,"
    "mais, car, pero, sino, porque, mas, portanto, quindi, ma, но, поэтому",
    "所以 因此 故 但 而",
)
CLAUSE_END = re.compile(rf"[.,;!?](?!\d)|[\n।。，、；！？(（—]|{_TURN}")

_FILLER = rf"(?: (?!{DENIAL}|(?i:options|choices))[^\W\d_]{{2,14}}|[应應该該就则]){{0,5}}?"
_HEDGE_WORD = any_of(
    "therefore, thus, clearly, probably, most, likely, definitely, indeed, actually, simply, just, then, exactly,"
    "about, approximately, roughly, also, daher, donc, etwa, environ, aproximadamente",
    "大?[约約]",
)
_MARK = r"(?:[:：=≈>→—]|(?<= )[-–](?= ))"
# "The answer to this is probably", "Antwort:", "答案是". What is declared comes next.
LINK = rf"{_FILLER} {{0,2}}(?:{IS}(?:,? ?{_HEDGE_WORD},?){{0,2}} ?{_MARK}?|{_MARK}(?: ?{_HEDGE_WORD})?)"

_doubt = re.compile(f"{DENIAL}|{_SUPPOSING}").search
_MAX_CLAUSE_LENGTH = 120
MAX_STATEMENTS = 100  # read in one answer, so that one which repeats itself without end is quick to read


def last_statements(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return list(pattern.finditer(text))[-MAX_STATEMENTS:]


def clause_before(text: str, position: int) -> str:
    return CLAUSE_END.split(text[max(0, position - _MAX_CLAUSE_LENGTH) : position])[-1]


def clause_after(text: str, position: int) -> str:
    return CLAUSE_END.split(text[position : position + _MAX_CLAUSE_LENGTH], maxsplit=1)[0]


def is_doubted(clause: str) -> bool:
    """It denies something, or only supposes it."""
    return _doubt(clause) is not None


def is_doubted_at(text: str, position: int) -> bool:
    return is_doubted(clause_before(text, position))
