#include "connectors/sql/comparison.h"

/* Whether the token binds less tightly than a comparison, and so cannot be part of one. */
static gboolean is_boundary(const SqlToken *token)
{
    if (sql_token_is(token, "left right"))
        return !sql_token_is(token + 1, "(");
    return token->kind == SQL_TOKEN_EDGE ||
           sql_token_is(token, ", and or xor not is as select distinct from where on having when then else "
                               "group order by limit offset fetch for window union intersect except join "
                               "inner full cross natural straight_join asc desc");
}

/* The run of tokens around `index`, inside its group, that has no boundary. */
static TokenRange expression_around(const SqlToken *tokens, guint index)
{
    guint group = tokens[index].group;
    TokenRange range = {index, tokens[index].partner};
    while (range.first - 1 != group && !is_boundary(&tokens[range.first - 1]))
        range.first = tokens[range.first - 1].partner;
    while (range.last + 1 != tokens[group].partner && !is_boundary(&tokens[range.last + 1]))
        range.last = tokens[range.last + 1].partner;
    return range;
}

static guint find_sign(const SqlToken *tokens, TokenRange range)
{
    for (guint i = tokens[range.first].partner + 1; i < range.last; i = tokens[i].partner + 1)
        if (sql_token_is(&tokens[i], "< <= = >= > between"))
            return i;
    return 0;
}

static gboolean is_negated(const SqlToken *tokens, TokenRange range)
{
    if (sql_token_is(&tokens[range.last + 1], "is"))
        return TRUE;
    for (guint at = range.first; at; at = tokens[at].group) {
        const SqlToken *before = &tokens[at - 1];
        if (sql_token_is(sql_token_is(before, "exists in") ? before - 1 : before, "not"))
            return TRUE;
    }
    return FALSE;
}

gboolean sql_find_comparison(const SqlToken *tokens, guint index, SqlComparison *comparison)
{
    for (guint at = index; at; at = tokens[at].group) {
        TokenRange whole = expression_around(tokens, at);
        guint sign = find_sign(tokens, whole);
        if (!sign)
            continue;
        gboolean on_right = index > sign;
        if (sql_token_is(&tokens[sign], "between") && sql_token_is(&tokens[whole.last + 1], "and") &&
            !is_boundary(&tokens[whole.last + 2]) && tokens[whole.last + 2].partner >= whole.last + 2)
            whole.last = expression_around(tokens, whole.last + 2).last;
        *comparison = (SqlComparison){
            .whole = whole,
            .sign = sign,
            .operand = on_right ? (TokenRange){whole.first, sign - 1} : (TokenRange){sign + 1, whole.last},
            .above = sql_token_is(&tokens[sign], on_right ? "> >= between" : "< <="),
            .below = sql_token_is(&tokens[sign], on_right ? "< <=" : "> >="),
            .negated = is_negated(tokens, whole),
        };
        return TRUE;
    }
    return FALSE;
}
