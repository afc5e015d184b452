package search

import (
	"slices"
	"strings"
)

// topics holds the everyday words of each subject. A request often names a thing,
// such as rain or a lawyer, where a tool names its subject. The lists are
// model-written, and leave out words that commonly mean something else.
var topics = []string{
	"weather forecast temperature rain rainfall snow wind humidity storm sunny cloudy climate precipitation celsius fahrenheit umbrella",
	"travel trip vacation holiday tourist tourism itinerary destination sightseeing attraction getaway visit journey abroad",
	"hotel accommodation lodging hostel resort motel stay suite reservation booking",
	"flight airline airport airfare plane aircraft fly aviation pilot",
	"transit train bus subway metro railway station commute taxi transportation",
	"map route directions navigation distance geocode latitude longitude coordinates nearby street",
	"car vehicle automobile auto sedan suv truck dealer dealership mileage fuel petrol gasoline parking driving",
	"food recipe cook meal dish ingredient dinner lunch breakfast cuisine restaurant dining eat vegan vegetarian dessert bake grocery",
	"diet nutrition calorie protein carbohydrate vitamin nutrient healthy",
	"fitness workout exercise gym muscle yoga cardio wellness",
	"health medical medicine doctor patient disease symptom clinical drug treatment hospital therapy diagnosis cancer",
	"finance financial stock invest investment investor portfolio dividend equity earnings trading ticker etf nasdaq fund shareholder",
	"crypto cryptocurrency bitcoin ethereum blockchain nft wallet coin defi solana",
	"currency dollar euro yen usd eur gbp forex exchange",
	"bank loan mortgage credit debt repayment savings tax insurance money",
	"invoice billing payment refund subscription receipt expense payroll accounting",
	"shop shopping buy purchase product discount coupon deal sale retail cart ecommerce brand cheap affordable",
	"gift birthday anniversary wedding christmas celebration occasion",
	"fashion clothing clothes outfit dress shoes shirt jacket wear beauty cosmetics makeup skincare",
	"house home apartment property estate rent rental bedroom condo realtor housing",
	"job career resume cv hiring hire recruit employer employment salary interview vacancy internship freelancer candidate",
	"law legal lawyer attorney court statute legislation regulation lawsuit contract rights",
	"politics government election congress senate parliament president vote politician",
	"news headline breaking newspaper journalism press happening",
	"research paper academic scholar journal citation publication scientific literature arxiv thesis bibliography",
	"learn course lesson education study student teach tutor university school curriculum tutorial exam quiz flashcard",
	"language translate translation grammar vocabulary pronunciation english spanish french german chinese japanese italian korean",
	"book novel author ebook fiction chapter reading story poem",
	"math mathematics equation formula calculate calculator algebra calculus arithmetic solve multiply sum",
	"space astronomy planet nasa galaxy moon mars satellite orbit astronaut rocket telescope",
	"astrology horoscope zodiac tarot fortune",
	"music song playlist album artist singer band lyrics chord guitar piano melody jazz concert",
	"movie film tv television cinema actor episode series streaming netflix comedy drama anime",
	"video youtube clip footage subtitle transcript",
	"audio speech voice podcast listen sound mp3 transcribe spoken",
	"image photo picture photograph illustration wallpaper crop resize png jpeg gif meme logo",
	"art painting museum artwork gallery sculpture drawing",
	"game play player puzzle chess trivia gaming gamer adventure",
	"sport football soccer basketball baseball hockey tennis league tournament nba nfl championship athlete",
	"marketing advertising ad campaign seo keyword audience promotion competitor",
	"social twitter tweet instagram facebook tiktok reddit linkedin follower hashtag",
	"company business startup enterprise corporate industry revenue",
	"calendar schedule meeting appointment agenda reminder remind todo deadline",
	"email mail inbox sms message chat notification recipient",
	"note notebook memo remember memory jot",
	"document pdf docx paragraph markdown",
	"spreadsheet excel sheet csv xlsx workbook worksheet",
	"presentation slide powerpoint pptx deck",
	"chart graph plot diagram visualize visualization flowchart histogram mindmap",
	"survey form questionnaire poll feedback",
	"code programming developer python javascript java typescript debug compile snippet software coding",
	"git github gitlab repository repo commit branch",
	"database sql postgres mysql sqlite mongodb",
	"deploy cloud aws azure kubernetes docker container cluster devops",
	"security vulnerability malware hack breach phishing password threat",
	"website webpage url browser scrape crawl html domain web site",
	"animal pet dog cat bird wildlife plant garden flower",
	"earthquake disaster flood hurricane tsunami wildfire seismic",
	"history historical ancient century era medieval",
	"charity nonprofit donate donation volunteer",
}

// topicsOf maps a term to its places in topics.
var topicsOf = func() map[string][]int32 {
	of := map[string][]int32{}
	for i, words := range topics {
		for word := range strings.FieldsSeq(words) {
			if term := termOf(word); term != "" && !slices.Contains(of[term], int32(i)) {
				of[term] = append(of[term], int32(i))
			}
		}
	}
	return of
}()
