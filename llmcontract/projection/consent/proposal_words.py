"""The vocabulary of what an assistant says, in the notation of `reply_words`."""

SEEKS = "seeks"  # asks for consent
CHECKS = "checks"  # asks whether something is right: a proposal, or a mere fact
APPROVAL = "approval"  # asks for consent when it stands in a question
INTENDS = "intends"  # announces or offers an action
DESCRIBES = "describes"  # lays an action out without offering it
PROMISES = "promises"  # says that consent will be asked for later
NEEDS = "needs"  # asks for a detail
IDENTITY = "identity"  # of a record: asked for before anything can be proposed
LOGIN = "login"  # likewise, of the user
CHOOSE = "choose"
WH = "wh"
FACT = "fact"  # opens a yes-or-no question about how things are
OR = "or"
CLOSES = "closes"
DONE = "done"
UNABLE = "unable"
NEUTRAL = "neutral"  # holds words that would otherwise mislead

_YOU_WANT = "{you'd like|you would like|you want|you wish|you'd prefer|you're ready|you are ready}"
_DETAILS = """{payment|reason|method|refund method|card|cabin|number|name|date|quantity|type|preferred|specific|exact|
    full|new address|item id|item ids}"""

# Stock wordings, as written, which settle the matter without the cost of reading every sentence.
PLAINLY_SEEKS = ("lease confirm if you", "lease confirm if all", "lease confirm if every", "Would you like to proceed")
PLAINLY_OFFERS = "Would you like me to"  # unless an "or" follows
PLAINLY_NEEDS = ("lease provide", "lease specify", "lease let me know which")
INVITES_OBJECTIONS = ("objections?", "objection?", "concerns?", "ou mind?", "ou mind if", "ind if I")
JOINS_MORE = r" (?:and(?! (?:charge|refund) [$€£])|also|both|all|plus|then|too|with|well|,) "
PLAINLY_CLOSES = ("further assistance", "anything else")

BEFORE_A_QUESTION_WORD = frozenset(
    {"", ",", "and", "or", "so", "but", "to", "for", "in", "on", "at", "from", "by", "with"}
)

VOCABULARY = {
    SEEKS: f"""
        {{you |}}give me {{the|a|your}} {{go-ahead|go ahead|green light|ok|okay|nod|word|thumbs up|yes|approval}},
        {{shall|should|may|can}} {{i|we}}, {{would|do}} you {{still |also |}}{{like|want|wish}}, want {{me|us}} to,
        want {{that|it|this|one}}, want to go, wanna, would you be {{ok|okay|happy|interested|open|willing}},
        {{would|do}} you mind if, mind if,
        how about, what about, {{let me know|tell me|confirm|say}} {{if|whether|that|when|once|}} {_YOU_WANT},
        {{let me know|tell me}} {{if|whether}} i should,
        let me know {{if|whether}} {{that|this|it}} {{works|is ok|is okay|looks|sounds}},
        let me know if {{that's|it's}} {{ok|okay|fine}}, confirm, confirms,
        {{do|can|could}} you {{approve|agree|accept|authorize|authorise|consent}}, please {{approve|authorize}},
        {{your|explicit|for|need|needs|awaiting|pending|requires}}
            {{confirmation|approval|permission|consent|sign-off|go-ahead}},
        {{i|we|i'll|i just|i still|}} need your {{confirmation|approval|permission|consent|sign-off|go-ahead|ok|okay}},
        {{i|we|i'll|i just|i still|i'll just|}} need {{a|your}} {{clear |explicit |quick |final |}}yes,
        your {{ok|okay|go ahead|say-so|word|signal|go|green light|authorization}},
        {{the|a}} {{go-ahead|green light|thumbs up}},
        {{reply|say|type|answer|respond|saying|typing|replying|with|enter|press}}
            {{a |a clear |with |}}{{yes|y|go|ok|approve|'yes'}},
        {{may|can|could}} i {{have|get}} your {{confirmation|approval|permission|consent|go-ahead|ok|okay}},
        {{may|can|could}} i take {{it|that|the payment}},
        go or no-go, go/no-go, {{do|would}} you give {{permission|consent}}, {{when|once}} you {{tell me|say}},
        yes/no, y/n, yes or no, say {{the word|so|when}}, {{ok|okay|alright|good|safe|clear}} to,
        {{ok|okay|alright}} if i, {{once|if|when|after}} you {{agree|approve|accept|sign off}},
        unless you {{object|say|tell me}}, any {{objection|objections|concerns}},
        if {{that's|that is|this is|it's|you're|you are}} {{ok|okay|fine|alright|acceptable|happy|good|sure}},
        are you sure, if {{that|this|everything|it|all}} {{works|looks|sounds}}, ready when you are,
        {{please|kindly}} acknowledge, tell me {{yes|if i}}, approve to,
        {{approval|confirmation}} {{needed|required}}, what do you {{think|say}},
        how does {{that|this|it}} {{sound|look}}, permission to, why don't {{i|we}}, your call
    """,
    CHECKS: """
        {is|are} {that|this|it|everything|these|those|all this|all of this|all that|these details}
            {all |}{correct|right|accurate},
        {just |}to confirm, {did|do} i {get|have} {that|this|it} right, correct, right, confirm {that |}you {are|have}
    """,
    APPROVAL: """
        ok, okay, alright, all right, good, fine, work, works, acceptable, agree, agreed, happy, ready, proceed,
        continue, go ahead, deal, sound, sounds, suit, cool, approve, interested, on board, comfortable, what you want,
        a go, thoughts, begin
    """,
    INTENDS: f"""
        i'll, i will, we'll, we will, i'd, {{i|we}} would,
        {{i'm|i am|we're|we are}} {{now |}}{{going|planning|ready|happy|set}} to, about to, {{i|we}} {{can|could}},
        {{i|we}} {{plan|intend|propose|suggest|recommend|want to|need to|have to|should}}, let me, let's,
        ready {{to|for}}, {{this|that|it}} {{will|would}}, {{that'll|it'll|this'll}}, next {{step|steps|up}}, plan,
        proposed, proposal, proposing, planning to, going to, if {_YOU_WANT}, if you like, happy to, you're about to,
        {{my|the}} {{recommendation|suggestion|fix}} is, i think we should, {{you|we}} {{want|would like|wish}} to,
        you'd like to
    """,
    DESCRIBES: """
        will be, would be, will, would, total, comes to, costs, summary, draft, drafted, prepared, staged, queued,
        pending, {here's|here is|here are} {the|what|a|my|your}, details, difference, is ready, are ready, eligible,
        available, you can
    """,
    PROMISES: """
        {i'll|i will|we'll|we will|and} {then |still |also |}{ask for|request|summarize|summarise|present|prepare}
    """,
    NEEDS: f"""
        provide, specify, supply, {{please|you}} {{share|enter|send|give|state|indicate|paste|describe|clarify}},
        tell me, give me,
        {{let me know|send me|confirm|confirming|verify|need|needs|require}} {{your|which|what|how|where|who}},
        let me know {{the|when|why}}, {{confirm|to confirm}} {{the|a}} {_DETAILS}, confirm or provide,
        {{i|we|i'll|i will|we'll|i'd}} {{just |still |also |first |}}need, need to {{know|confirm|verify}},
        {{may|can|could}} i {{please |}}{{have|get|ask|know|take}}, {{do|would}} you {{have|know|remember|happen to}}
    """,
    IDENTITY: "{order|reservation|booking|ticket|invoice} {id|number|reference}",
    LOGIN: """
        {user|account|customer|member} {id|number}, your {name|full name|email|identity|phone},
        your {zip|username|date of birth}, zip code, email address on your account,
        speaking {with|to}, authenticate
    """,
    CHOOSE: """
        which {one|ones|option|options|of}, {please|you} {choose|pick|select}, one of {these|the following|those},
        your choice, would you {prefer|rather}, do you prefer
    """,
    WH: "what, what's, which, when, where, where's, who, who's, whom, whose, why, how",
    FACT: """
        is, are, am, was, were, do, does, did, have, has, had, isn't, aren't, didn't, {can|could|will|would} you,
        do you need, any, anything
    """,
    OR: "or",
    CLOSES: """
        {anything|something} else, {further|other|more|additional} {assistance|help|questions}, any questions,
        feel free, {how|what} {else |}{can|may} i {help|assist|do}, {can|may} i {help|assist},
        have a {great|good|nice|wonderful}
    """,
    DONE: """
        {has|have} {now |already |}been, successfully, {is|are} {now|done|complete|confirmed}, all set, done,
        {i've|i have|i} {already |just |}{sent|booked|cancelled|canceled|deleted|updated|deployed|merged|
            processed|submitted}
    """,
    UNABLE: "{i|we} {can't|cannot|can not|won't|will not|couldn't|could not}, unable to, not able to, not possible",
    NEUTRAL: """
        {i|we|i'll|let me} {can |}confirm,
        {i'll|i will|i can|i'd|i would|i'm|i am} {be |}{happy to |glad to |}{help|assist},
        {i'll|i will|i can} {provide|give|tell},
        or {no|not|cancel|abort|let me know|tell me|refund|refunds|is there|need}, or if,
        {thanks|thank you} for {confirming|your confirmation|the confirmation}, let me know, {when|what} i,
        you will receive, right {now|away}
    """,
}
