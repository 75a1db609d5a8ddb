"""The results of auditing each generator in one release of the library. Only those in `SERVED` become tasks."""

import re
from importlib import metadata

RELEASE = "0.1.25"

SERVED = """
    ab acre advanced_geometry aiw arc_1d arc_agi base_conversion basic_arithmetic bf binary_alternation binary_matrix
    bitwise_arithmetic caesar_cipher calendar_arithmetic chain_sum circuit_logic color_cube_rotation complex_arithmetic
    count_bits count_primes countdown course_schedule cryptarithm decimal_arithmetic decimal_chain_sum dice
    emoji_mystery family_relationships figlet_font fraction_simplification game_of_life gcd group_anagrams gsm_symbolic
    jugs kakurasu knights_knaves largest_island lcm leg_counting letter_counting letter_jumble mahjong_puzzle
    manipulate_matrix maze mini_sudoku modulo_grid n_queens needle_haystack number_filtering number_format
    number_sequence number_sorting palindrome_generation palindrome_partitioning path_star polynomial_equations
    power_function prime_factorization products quantum_lock rearc rectangle_count rotate_matrix rotten_oranges
    rubiks_cube sentence_reordering shortest_path simple_equations simple_geometry simple_integration spell_backward
    spiral_matrix string_insertion string_manipulation sudoku survo syllogism time_intervals tsumego
    word_sequence_reversal word_sorting zebra_puzzles
""".split()  # noqa: SIM905

_HASH_SEED = "a seed gives another item in another process, because it depends on PYTHONHASHSEED"
_FEW = "it has fewer than 250 questions"
_SLOW = "one item can take seconds to generate, and a reset draws several"
_NO_REFERENCE = "it has no reference answer, so nothing shows that a question can be solved"
LEFT_OUT = {
    "boxnet": _NO_REFERENCE,
    "codeio": "it runs a collection of other people's programs with exec",
    "coin_flip": "the answer 0 nearly always gets the full score",
    "composite": "it only mixes other generators",
    "futoshiki": _SLOW,
    "game_of_life_halting": "any answer gets the full score",
    "graph_color": "one fixed colouring solves over a quarter of its graphs",
    "intermediate_integration": "it runs the answer as Python, by way of SymPy, and needs function calls in it",
    "isomorphic_strings": _HASH_SEED,
    "knight_swap": _HASH_SEED,
    "list_functions": "it draws from the global random generator, so a seed does not decide the item",
    "polynomial_multiplication": _HASH_SEED,
    "pool_matrix": "it reseeds NumPy's global random generator, and takes only seeds of 32 bits",
    "propositional_logic": "repeating a premise mostly gets the full score",
    "puzzle24": "6*4*1*1 gets the full score, whatever the numbers are",
    "ransom_note": _HASH_SEED,
    "rush_hour": _NO_REFERENCE,
    "self_reference": "over a tenth of its first 100 seeds repeat a question",
    "sokoban": _SLOW,
    "string_splitting": _FEW,
    "string_synthesis": _FEW,
    "tower_of_hanoi": _FEW,
    "word_ladder": _HASH_SEED,
}

# SymPy ignores spaces between operators, so "* *" is a power too.
_OPERATOR = r"[ +-]|\*(?! *\*)|/(?! */)"
ANSWER_FORMS = {
    task: re.compile(form, re.ASCII)
    for task, form in {
        # These scorers pass the answer to eval.
        "binary_matrix": r"[\d\s]+",
        "n_queens": r"[Q_\s]+",
        "spiral_matrix": r"[\d\s]+",
        "string_insertion": r"[A-E]+",
        # These pass it to SymPy's parse_expr, which calls eval.
        "countdown": rf"(?:[\d()]|{_OPERATOR}){{1,1000}}+",
        "simple_integration": rf"(?>[xX](?: ?\*\* ?\d{{1,3}}(?!\d))?|C|\d+(?:\.\d+)?|\(-?\d+ ?/ ?\d+\)|{_OPERATOR})++",
        # These give NaN the full score.
        "complex_arithmetic": r"[\d\s.()ij+-]+",
        "number_sorting": r"""[\d\s.,'"\[\]+-]+""",
        # This reads only the first number, and not its sign.
        "gsm_symbolic": r"[^\d\N{MINUS SIGN}-]*\d+(?:\.\d+)?\D*",
    }.items()
}
"""The pattern that an answer must match, by task. Any other answer scores 0 and is never passed to the scorer."""

MOST_COMMON_ANSWERS = {
    "acre": "on",
    "aiw": "3",
    "binary_alternation": "-1",
    "circuit_logic": "0",
    "course_schedule": "True",
    "family_relationships": "son",
    "gcd": "2",
    "largest_island": "0",
    "letter_counting": "1",
    "mahjong_puzzle": "Chi",
    "maze": "5",
    "polynomial_equations": "0.0",
    "rotten_oranges": "-1",
    "shortest_path": "infeasible",
    "syllogism": "Yes",
    "zebra_puzzles": "alice",
}
"""The tasks in which one answer is right for about a sixth of the questions, or more."""

EAGER_GENERATORS = {"acre", "gsm_symbolic"}
"""These generators create their items in the constructor, so each seed needs a new instance. The others are reused."""


def require_audited_release() -> None:
    try:
        found = metadata.version("reasoning-gym")
    except metadata.PackageNotFoundError:
        found = "none"
    if found != RELEASE:
        raise ImportError(
            f"it needs reasoning-gym {RELEASE}, and {found} is installed; "
            "in envhost's folder, run: pip install '.[reasoning-gym]'"
        )
